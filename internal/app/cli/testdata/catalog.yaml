secrets: {env_prefix: TEST_SECRET_}
commands:
  hello: {argv: [/probe, echo, hello], effect: read, description: Say hello}
  greet:
    argv: [/probe, echo, "{who}", "{times}"]
    effect: write
    params: {who: {type: name}, times: {type: int, min: 1, max: 9, default: 1}}
  each:
    argv: [/probe, argv, "{names}"]
    effect: read
    params: {names: {type: name, list: true}}
  say:
    argv: [/probe, echo, "{text}"]
    effect: read
    params: {text: {type: script}}
  fail: {argv: [/probe, exit, "7", broken], effect: read}
  slow: {argv: [/probe, sleep], effect: read, timeout: 100ms}
  forever: {argv: [/probe, echo, ready, --then, sleep], effect: write}
  cat: {argv: [/probe, cat], effect: read, stdin_data: true}
  dump: {argv: [/probe, cat], effect: read, stdin_data: true, output: raw}
  restore: {argv: [/probe, cat], effect: destructive, stdin_data: true}
  wipe: {argv: [/probe, echo, wiped], effect: destructive}
  flood: {argv: [/probe, lines, "1000"], effect: read, max_output: 100}
  leak: {argv: [/probe, leak, PASSWORD], effect: read, secrets: {PASSWORD: db/root}}
  password.set: {argv: [/probe, env, NEW], effect: write, secrets: {NEW: {from: caller}}}
  password.raw: {argv: [/probe, env, NEW], effect: read, output: raw, secrets: {NEW: {from: caller}}}
  hog: {argv: [hog], effect: read}
  hostile: {argv: [hostile], effect: read}
  binary: {argv: [binary], effect: read}
profiles:
  sandbox: {image: "capdock-probe:memory"}
  db:
    image: "registry.example/db:1"
    pull: always
    registry_auth: login
    restart: unless-stopped
    networks: [backend]
    ports: ["{port}:3306"]
    params: {port: {type: int, min: 13000, max: 13999}}
roots:
  work: {path: /work}
