"""Removes a container as most scripts do: "not found" counts as success."""
import sys

import docker

try:
    box = docker.from_env(timeout=180).containers.get(sys.argv[1])
    box.stop()
    box.remove()
    print("removed")
except docker.errors.NotFound:
    print("gone already")
