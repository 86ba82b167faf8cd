commands:
  log.tail:
    argv: [tail, -n, "{lines}", "/var/log/{file}.log"]
    effect: read
    description: The end of a log
    params:
      lines: {type: int, min: 1, max: 1000, default: 100}
      file: {type: choice, choices: [web, worker]}
  every.type:
    argv: [tool, "{title}", "--dry={dry}", "--offset={n}", "{addr}", "{file}", "{apps}", "{site}:{site}"]
    effect: write
    env: {TITLE: "{title}", TAGS: "{tags}"}
    secrets: {TOKEN: "sites/{site}/token"}
    params:
      title: {type: text, max_length: 64, default: Untitled}
      dry: {type: bool, default: false}
      n: {type: int, min: -5, max: 5, default: 0}
      addr: {type: ip, default: 192.0.2.1}
      file: {type: path, root: work, default: README}
      apps: {type: name, list: true, default: []}
      tags: {type: name, list: true, separator: ",", default: [a, b]}
      site: {type: name, default: crm}
  db.create-user:
    argv: [mariadb, -u, root]
    stdin: |
      CREATE USER `{db}` IDENTIFIED BY '{PASSWORD}';
    effect: write
    params: {db: {type: name, pattern: "_[0-9a-f]{4}"}}
    secrets: {MYSQL_PWD: mariadb/root, PASSWORD: "db/{db}"}
    verify: db.exists
  db.exists:
    argv: [test, -d, "/var/lib/mysql/{db}"]
    effect: read
    params: {db: {type: name}}
  web.start:
    argv: [serve]
    effect: write
    user: "{account}"
    dir: "/home/{account}"
    detach: true
    params: {account: {type: name}}
  deps.install:
    argv: [npm, ci]
    effect: write
    timeout: 30m
    ok_exit: [0, 1]
    max_output: 64k
    output: lines
    idempotent: true
    egress: ["Registry.Example.com:443", "*.example.org:443"]
    pin:
      files: {/work/package-lock.json: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef}
  shell:
    argv: [sh, -c, "{code}"]
    effect: read
    confirm: false
    params: {code: {type: script}}
profiles:
  sandbox: {image: "agent:1", argv: [sleep, infinity], tmpfs: [/work], memory: 1g}
  bench:
    image: "bench:{bench}"
    hostname: "{bench}"
    labels: {managed: "true", bench: "{bench}"}
    env: {BENCH: "{bench}"}
    secrets: {KEY: "benches/{bench}"}
    user: frappe
    writable_root: true
    new_privileges: true
    shim: false
    memory: "{mb}m"
    cpus: 1500m
    pids: 500
    disk_io: [{device: /dev/sda, write_bps: "{mb}k", read_iops: 100}]
    capabilities: [cap_net_admin]
    devices: [/dev/net/tun]
    runtime: sysbox-runc
    healthcheck: {argv: [check, "{bench}"], interval: 10s}
    volumes: [{name: "{bench}-data", target: /data, owned: true}]
    binds: [{source: /srv/assets, target: /assets}]
    networks: [{name: "benches-{net}", subnet: "10.30.{net}.0/24", attach: [mariadb]}]
    params:
      bench: {type: name}
      mb: {type: int, min: 256, max: 8192, default: 1024}
      net: {type: int, max: 15, default: 3}
roots:
  work: {path: /work}
  home: {path: "/home/{account}", user: "{account}", mode: 0600, params: {account: {type: name}}}
