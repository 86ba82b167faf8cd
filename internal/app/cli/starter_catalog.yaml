# All that exec may run. A caller picks one by name, and never supplies a command line.
commands:
  hello:
    description: Print a greeting from inside the container
    argv: [echo, hello from capdock]
    effect: read
