"""Prints what docker-py knows of a container."""
import json
import sys

import docker

print(json.dumps(docker.from_env().containers.get(sys.argv[1]).attrs))
