# Frozen: approvals and stored operations hold its digest.
profiles:
  db:
    image: "registry.example/db:{n}"
    pull: always
    registry_auth: "logins/{n}"
    args: [--skip-name-resolve, "--id={n}", a b]
    restart: on-failure:3
    ports: ["3306", "1300{n}:3306", "0.0.0.0::53/udp", "[::1]:80:808{n}"]
    networks: [{name: backend, aliases: [db, "db-{n}"]}]
    extra_hosts: ["cache:10.0.0.{n}", "v6:fd00:0::1", "host:host-gateway"]
    shm_size: "{n}m"
    ulimits: {nofile: {soft: "100{n}", hard: 4096}, memlock: -1}
    stop_signal: quit
    stop_grace: 1m
    log: none
    params: {n: {type: int, min: 1, max: 9}}
