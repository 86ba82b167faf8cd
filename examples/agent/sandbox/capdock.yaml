# All that an agent can do in its sandbox. The image has no shell, and one program, /probe, which
# stands in for a package manager, a test runner and git. Package sandbox fills in $IMAGE and $REGISTRY.
profiles:
  sandbox:
    description: No network, no capabilities, a read-only root and uid 1000, as by default
    image: "$IMAGE"
    tmpfs: [/work]

roots:
  workspace: {path: /work, description: The project}

commands:
  deps.install:
    description: Install the project's dependencies
    argv: [/probe, fetch, "http://$REGISTRY/tax.calc", deps/tax.calc]
    effect: write
    dir: /work
    egress: ["$REGISTRY"]
  test:
    description: Run one file of tests
    argv: [/probe, check, "{file}"]
    effect: write # tests are the project's own code, and can do anything inside the container
    dir: /work
    timeout: 1m
    params: {file: {type: path, root: workspace, default: cart.test}}
  net.check:
    description: Try the registry as any command but deps.install would, with no egress
    argv: [/probe, interfaces, --then, fetch, "http://$REGISTRY/tax.calc"]
    effect: read
  diff:
    description: Show what has changed since the checkout
    argv: [/probe, diff, .base]
    effect: read
    dir: /work
