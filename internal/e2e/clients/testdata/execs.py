"""Runs many short commands, each with output of another length, and checks every byte."""
import sys

import docker

PATTERN = b"abcdefghijklmnopqrstuvwxyz0123456789\n" * 300

box = docker.from_env(timeout=180).containers.get(sys.argv[1])
whole = 0
for i in range(int(sys.argv[2])):
    size = 1 + i * 37 % 10007
    code, output = box.exec_run(["/probe", "emit", str(size)])
    if code == 0 and output == PATTERN[:size]:
        whole += 1
    else:
        print(f"exec {i}: exit code {code}, {len(output)} of {size} bytes", file=sys.stderr)
print(whole, "whole")
