# Frozen: later releases must read this file as they do today. Add new keys to a new file.
nodes: {local: "unix:///run/engine.sock"}
shim: none
secrets: {env_prefix: SAMPLE_}
commands:
  site.setup:
    argv:
      - bash
      - /opt/setup.sh
    effect: write
    keep_children: true
    secrets: {ADMIN_PASSWORD: {from: caller}}
  test.list: {argv: [pytest, --collect-only, -q], effect: read, dir: /work}
  test.one: {argv: [pytest, "{test}"], effect: write, dir: /work, params: {test: {type: listed, by: test.list}}}
  lint: {argv: [ruff, check, "{path}"], effect: read, params: {path: {type: path, folder: true}}}
profiles:
  db:
    image: "registry.example.com/mariadb:11"
    pull: missing
    registry_auth: registry/login
    args: [--skip-name-resolve]
    secrets: {MARIADB_ROOT_PASSWORD: {from: caller}}
    restart: unless-stopped
    ports: ["3306", "127.0.0.1:{port}:3306"]
    networks: [{name: backend, aliases: [db]}]
    volumes: [{name: db-data, target: /var/lib/mysql}]
    extra_hosts: ["cache:10.0.0.7"]
    shm_size: 128m
    ulimits: {nofile: {soft: 1024, hard: 4096}}
    stop_signal: INT
    stop_grace: 30s
    log: local
    params: {port: {type: int, min: 13000, max: 13999}}
  job: {image: "job:1", auto_remove: true}
roots:
  work: {path: /work}
gateway:
  worker:
    socket: /run/capdock/worker/docker.sock
    allow:
      - containers: ["bench-*"]
        verbs: [create, exec, kill, pause]
        commands: [site.setup, "test.*", lint]
        profiles: [db, job]
        values: {port: [13306]}
    caveats:
      - verb != "kill" || signal == "HUP"
