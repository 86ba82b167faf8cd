# Every release must mint the same token from this file, so never change it.
subject: agent
ttl: 2h
not_before: 2030-01-02T03:04:05Z
uses: 500
holder: holder.pub
caveats:
  - container.name != "web-9"
approve: {effects: [destructive], secrets: true, egress: true, quorum: 2}
grants:
  - nodes: [node-a]
    containers: ["web-*"]
    labels: {team: blue, routed: true}
    verbs: [exec, logs]
    commands: [greet]
    values: {who: [ann, 007]}
  - nodes: [node-a, node-b]
    containers: [sandbox]
    verbs: [create, file-read]
    profiles: [sandbox]
    roots: [work]
    hazards: [host-network]
