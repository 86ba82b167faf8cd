"""Makes a container for a job, runs commands in it with a new password, and tears it down."""
import secrets
import sys

import docker

image, team = sys.argv[1:]
client = docker.from_env(timeout=180)

name = f"{team}-job-{secrets.token_hex(6)}"
job = client.containers.run(image, "sleep 600", name=name, labels={"team": team}, mem_limit="128m", detach=True)
for site in "crm", "shop":
    print(job.exec_run(["echo", "--site", site], environment={"ADMIN_PASSWORD": "Marker" + secrets.token_hex(8)}))
print(job.exec_run(["sh", "-c", 'id -u; touch "$1"; exit 3', "_", "/made"]))
print(len(client.containers.list(filters={"label": f"team={team}"})), "running")
job.stop(timeout=0)
job.remove()
try:
    client.containers.get(name)
except docker.errors.NotFound:
    print("gone")
