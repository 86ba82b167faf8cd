"""Runs containers of an image in the usual ways, prints what came of each, and removes them."""
import io
import sys
import tarfile

import docker

image, team = sys.argv[1:]
client = docker.from_env(timeout=180)

print(client.containers.run(image, "/probe lines 2", name=team + "-short", remove=True))
try:
    client.containers.run(image, "/probe exit 3 oops", name=team + "-failing", remove=True)
except docker.errors.ContainerError as error:
    print("failed", error.exit_status, error.stderr)

box = client.containers.run(image, "/probe sleep", name=team + "-detached", detach=True)
box.reload()
print("detached", box.status, box.exec_run("/probe emit 1").output)

packed, entry = io.BytesIO(), tarfile.TarInfo("note")
entry.size = 9
with tarfile.open(fileobj=packed, mode="w") as archive:
    archive.addfile(entry, io.BytesIO(b"some text"))
box.put_archive("/work", packed.getvalue())
chunks, _ = box.get_archive("/work/note")
with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
    print("copied", archive.extractfile("note").read())
box.remove(force=True)
