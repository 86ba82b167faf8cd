# All that the service can create, run and write. Its Go code picks from here, and never builds a command line.

profiles:
  bench: &bench
    description: One customer's bench
    image: "{image}"
    hostname: "{bench}"
    labels: {benchpress.node: "{node}", benchpress.bench: "{bench}"}
    user: root
    writable_root: true
    capabilities: [NET_ADMIN, CHOWN, DAC_OVERRIDE]
    devices: [/dev/net/tun]
    runtime: "{runtime}"
    memory: "{megabytes}m"
    cpus: "{millicores}m"
    pids: "{pids}"
    healthcheck: {argv: [bench-healthy], interval: 1s, retries: 30}
    volumes: [{name: "{bench}-sites", target: /sites, owned: true}]
    networks: [{name: "benchpress-{network}", attach: [benchpress-db, benchpress-cache, benchpress-gateway]}]
    params: &bench-params
      bench: {type: name}
      node: {type: name}
      image: {type: text}
      network: {type: int, max: 15}
      runtime: {type: choice, choices: [runc, sysbox-runc], default: runc}
      megabytes: {type: int, min: 128, max: 8192, default: 512}
      millicores: {type: int, min: 100, max: 4000, default: 1000}
      pids: {type: int, min: 128, max: 4096, default: 512}
  bench.throttled:
    <<: *bench
    description: A bench whose use of one disk is limited
    disk_io: [{device: "/dev/{disk}", read_bps: "{disk_megabytes}m", write_bps: "{disk_megabytes}m"}]
    params:
      <<: *bench-params
      disk: {type: choice, choices: [sda, vda, nvme0n1]}
      disk_megabytes: {type: int, min: 10, max: 500, default: 100}
  database:
    description: The database server that a node's benches share
    image: "{image}"
    pull: missing
    args: [--skip-name-resolve]
    restart: always
    labels: {benchpress.role: database}
    secrets: {ROOT_PASSWORD: database/root}
    healthcheck: {argv: [test, -w, /databases], interval: 1s, retries: 30}
    volumes:
      - {name: benchpress-db-data, target: /databases, owned: true}
      - {name: benchpress-db-backups, target: /backups, owned: true}
    networks: [benchpress-services]
    params: {image: {type: text}}

roots:
  sites: {path: /sites}
  routes: {path: /routes} # in the gateway
  wireguard: {path: /etc/wireguard, mode: 0600}
  home: {path: "/home/{account}", user: "{account}", mode: 0600, params: {account: {type: name}}}

commands:
  # In a bench.
  vpn.up: {argv: [wg-quick, up, wg0], effect: write, user: root}
  vpn.down:
    description: Exits with 1 if the VPN was not up
    argv: [wg-quick, down, wg0]
    effect: write
    user: root
    ok_exit: [0, 1]
  site.exists:
    description: Exits with 1 for no
    argv: [test, -d, "/sites/{site}"]
    effect: read
    ok_exit: [0, 1]
    params: {site: {type: name}}
  site.setup:
    argv: [setup-site]
    effect: write
    timeout: 30m
    env: {SITE: "{site}", APPS: "{apps}"}
    secrets: {ADMIN_PASSWORD: {from: caller}, DB_PASSWORD: {from: caller}}
    params:
      site: {type: name}
      apps: {type: name, list: true, separator: ",", default: []}
  user.provision:
    argv: [provision-user, "{account}", "{email}", "{title}", "{address}"]
    effect: write
    params:
      account: {type: name}
      email: {type: text, max_length: 254}
      title: {type: text, max_length: 200}
      address: {type: ip}
  user.set-password:
    argv: [chpasswd]
    effect: write
    stdin: "{account}:{PASSWORD}\n"
    secrets: {PASSWORD: {from: caller}}
    params: {account: {type: name}}
  ide.own-config:
    argv: [chown, -R, "{account}:{account}", "/home/{account}/.config"]
    effect: write
    params: {account: {type: name}}
  web.start:
    argv: [httpd, -p, "8000"] # exits once its server listens
    effect: write
    user: "{account}"
    dir: "/home/{account}/www"
    keep_children: true
    params: {account: {type: name}}

  # In the gateway that all benches share.
  vpn.release:
    description: Frees a peer's address. It is not idempotent, since another bench may have the address by then.
    argv: [release-peer, "{address}"]
    effect: write
    params: {address: {type: ip}}

  # In the database server that all benches share.
  db.create-user:
    argv: [mariadb, -u, root]
    stdin: |
      CREATE DATABASE IF NOT EXISTS `{db}`;
      CREATE OR REPLACE USER `{db}` IDENTIFIED BY '{PASSWORD}';
      GRANT ALL ON `{db}`.* TO `{db}`;
    effect: write
    idempotent: true
    secrets: {MYSQL_PWD: database/root, PASSWORD: {from: caller}}
    params: &database
      db: {type: name, pattern: "_[0-9a-f]{16}"}
  db.drop:
    argv: [mariadb, -u, root]
    stdin: |
      DROP DATABASE IF EXISTS `{db}`;
      DROP USER IF EXISTS `{db}`;
    effect: destructive
    confirm: false # the token names the one database
    idempotent: true
    secrets: &root {MYSQL_PWD: database/root}
    params: *database
  db.backup:
    argv: [mariadb-dump, -u, root, "{db}"]
    effect: read
    output: raw
    timeout: 1h
    secrets: *root
    params: *database
  db.restore:
    # The input is SQL, so the client logs in as the database's own user, who can reach no other.
    argv: [mariadb, -u, "{db}", "{db}"]
    stdin_data: true
    effect: destructive
    confirm: false
    timeout: 1h
    secrets: {MYSQL_PWD: {from: caller}}
    params: *database
  db.prune:
    description: Deletes all but the newest backups
    argv: [sh, -c, 'cd /backups && ls -1r | tail -n "+$(($1 + 1))" | xargs -r rm --', _, "{keep}"]
    effect: destructive
    confirm: false
    params: {keep: {type: int, min: 1, max: 100}}
