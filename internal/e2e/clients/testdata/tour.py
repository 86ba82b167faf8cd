"""Makes the usual calls on a team's one container, prints the answers, and leaves it running."""
import sys

import docker

team = sys.argv[1]
client = docker.from_env(timeout=180)
print("ping", client.ping())
(box,) = client.containers.list(filters={"label": "team=" + team})
print(box.name, box.short_id, box.status, sorted(box.labels.items()), sorted(box.ports))

# Each start adds the same three lines.
print("logs", box.logs(stderr=False)[:21])
print("streamed logs", list(box.logs(stderr=False, stream=True, follow=False))[:3])
print("memory", box.stats(stream=False)["memory_stats"]["limit"], next(box.stats(decode=True))["name"])

print("exec", *box.exec_run("/probe echo hello --then stderr careful", demux=True))
print("failure", *box.exec_run(["/probe", "exit", "3", "oops"]))
print("streamed", sum(map(len, box.exec_run("/probe emit 300000", stream=True).output)))

for step in (box.pause, box.unpause, box.stop, box.start, box.restart):
    step()
    box.reload()
    print(step.__name__, box.status)
box.kill()
print("kill", box.wait()["StatusCode"])
try:
    box.exec_run("/probe emit 1")
except docker.errors.APIError as error:
    print("not running", error.status_code)
box.start()

try:
    client.containers.get(team + "-absent")
except docker.errors.NotFound as error:
    print("absent", error.status_code, error.explanation)
