nodes:
  local: unix:///var/run/docker.sock
  build: {host: "ssh://deploy@build.example.com"}
keys: [issuer.pub]
shim: none
gateway:
  router:
    socket: /run/capdock/router/docker.sock
    mode: 0660
    group: 101
    allow:
      - {nodes: [local], containers: ["*"], labels: {routed: "true"}, verbs: [list, inspect, events]}
    caveats:
      - container.name != "vault"
    show_env: [VIRTUAL_HOST]
  worker: {socket: /run/capdock/worker/docker.sock, node: build, token_file: worker.token}
