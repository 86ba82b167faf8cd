"""Stop and remove a container through capdock serve: teardown.py CONTAINER"""

import json
import os
import sys
import urllib.error
import urllib.request


def call(tool, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
               "params": {"name": tool, "arguments": arguments}}
    request = urllib.request.Request(
        os.environ.get("CAPDOCK_URL", "http://127.0.0.1:7474/mcp"),
        data=json.dumps(message).encode(),
        headers={"Authorization": "Bearer " + os.environ["CAPDOCK_TOKEN"].strip(),
                 "Content-Type": "application/json"})
    # With no proxy, whatever the environment says: one would see the token.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request) as response:
            reply = json.load(response)
    except urllib.error.HTTPError as refusal:
        sys.exit(f"HTTP {refusal.code}: {refusal.read().decode()}")
    answer = reply["result"]["structuredContent"] if "result" in reply else reply
    if "error" in answer:
        sys.exit(answer["error"]["message"])
    return answer["status"]


if len(sys.argv) != 2:
    sys.exit(__doc__)
print("stop:", call("stop", container=sys.argv[1]))
print("rm:", call("rm", container=sys.argv[1]))
