# Frozen: later releases must read this file as they do today. Add new keys to a new file.
nodes:
  local: unix://./engine.sock
  build:
    host: ssh://deploy@build.example.com
  remote:
    host: tcp://docker.example.com:2376
    tls: {}
keys: [issuer.pub]
approvers: [issuer.pub]
secrets: {env_prefix: SAMPLE_}
store: {sqlite: capdock.db}
audit: audit.jsonl
shim: none
max_lifetime: 2h
serve:
  listen: 127.0.0.1:9000
  origins: [https://app.example.com]
  max_request_size: 1m
  rate: 10
  burst: 30
  max_operations: 8
commands:
  disk.usage: {argv: [df, -k, /], effect: read}
profiles:
  sandbox: {image: "agent:1", argv: [sleep, infinity], tmpfs: [/work]}
roots:
  workspace: {path: /work}
