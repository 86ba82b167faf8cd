#!/bin/sh -e
# Looks after the container $2, and runs jobs of the image $1.
docker run --rm "$1" echo first
docker run --rm "$1" echo second
echo piped | docker exec --interactive "$2" cat
docker exec "$2" seq 2
docker exec "$2" seq 4
docker restart -t 0 "$2"
echo copied >"$HOME/note"
docker cp "$HOME/note" "$2:/work/note"
docker cp "$2:/work/note" "$HOME/back"
cat "$HOME/back"
docker ps --filter "name=$2" --format '{{.Names}}'
