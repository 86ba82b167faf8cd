# Paths count from this file. `capdock validate` checks it.

# A token names its nodes, so no two sites that trust one key may share a name.
nodes:
  %s:
    host: %s

keys: [issuer.key.pub]        # whose tokens are trusted
approvers: [approver.key.pub] # whose approvals count

store: {sqlite: capdock.db}   # revocations, uses, approvals and operations
audit: audit.jsonl
