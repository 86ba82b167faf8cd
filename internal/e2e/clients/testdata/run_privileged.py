"""Asks for a setting that no profile has."""
import sys

import docker

image, team = sys.argv[1:]
docker.from_env(timeout=180).containers.run(image, "/probe lines 2", name=team + "-privileged", privileged=True)
