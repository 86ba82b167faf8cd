"""Runs containers that print many lines and are removed before those are read, and counts the lines."""
import sys

import docker

image, team, times = sys.argv[1:]
client = docker.from_env(timeout=180)

for _ in range(int(times)):
    print(client.containers.run(image, "/probe lines 20000", name=team + "-long", remove=True).count(b"\n"))
