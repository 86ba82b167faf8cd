"""Runs many short commands, each with output of another length, and checks every byte.

Output is lost when it arrives before the reply's header has been read. That is rare, so each thread is late once on purpose.
"""
import http.client
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import docker

PATTERN = b"abcdefghijklmnopqrstuvwxyz0123456789\n" * 300
THREADS = 8

name, count = sys.argv[1], int(sys.argv[2])
turn = threading.local()
read_header = http.client.HTTPResponse.begin


def read_header_late(response):
    if getattr(turn, "late", False):
        time.sleep(1)
    read_header(response)


http.client.HTTPResponse.begin = read_header_late


def share(first):
    box = docker.from_env(timeout=180).containers.get(name)
    whole = 0
    for i in range(first, count, THREADS):
        turn.late = i + THREADS >= count
        size = 1 + i * 37 % 10007
        code, output = box.exec_run(["/probe", "emit", str(size)])
        if code == 0 and output == PATTERN[:size]:
            whole += 1
        else:
            print(f"exec {i}: exit code {code}, {len(output)} of {size} bytes", file=sys.stderr)
    return whole


with ThreadPoolExecutor(THREADS) as pool:
    print(sum(pool.map(share, range(THREADS))), "whole")
