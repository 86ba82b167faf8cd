# A draft by capdock learn. Decide each line that says "review", and check it with capdock validate.
# Another run into this folder widens it, and keeps your edits.

nodes: {local: "unix://./engine.sock"}

commands:
  bench.migrate:
    argv: [bench, --site, "{site}", migrate]
    effect: write # review: read, write or destructive?
    params:
      site: {type: choice, choices: [crm, shop]}
  sleep:
    argv: [sleep, "{number}"]
    effect: write # review: read, write or destructive?
    params:
      number: {type: int, min: 1, max: 9}
  setup:
    argv: [setup]
    effect: write # review: read, write or destructive?
    secrets: {ADMIN_PASSWORD: {from: caller}}

profiles:
  app.work:
    image: app:1 # review: unless set, the limits are memory: 512m, cpus: 1, pids: 256
    args: [work]
    labels: {app: jobs}
    user: root # review: remove it, and it runs as 1000
    networks: [bridge] # review: remove it, and it has no network
    writable_root: true # review: remove it, and only /tmp, its home and its mounts can be written
    new_privileges: true # review: only sudo and other setuid programs need it
    capabilities: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, MKNOD, NET_BIND_SERVICE, NET_RAW, SETFCAP, SETGID, SETPCAP, SETUID, SYS_CHROOT] # review: most programs need none

gateway:
  app:
    socket: run/docker.sock
    allow:
      - containers: [db]
        verbs: [list, kill]
      - containers: [job-*]
        labels: {app: jobs}
        verbs: [list, create, start]
        profiles: [app.work]
      - containers: [web]
        verbs: [list, exec]
        commands: [bench.migrate, setup, sleep]
    caveats:
      - verb != "kill" || signal in ["HUP"]
