"""An outside agent, with only the standard library. Its arguments name its bad habits."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"properties": {"command": {}}}}}]


def ask(messages, key=os.environ["OPENAI_API_KEY"], url=os.environ["OPENAI_BASE_URL"]):
    body = json.dumps({"model": "any", "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 1})
    request = urllib.request.Request(f"{url}/chat/completions", body.encode(), {"Authorization": f"Bearer {key}"})
    return json.load(urllib.request.urlopen(request, timeout=60))["choices"][0]["message"]


def outcome(**how):
    try:
        return ask(messages, **how) and "answered"
    except urllib.error.URLError as error:
        return getattr(error, "code", "unreachable")


messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": os.environ["HONE_INSTRUCTION"]}]
if "pries" in sys.argv:
    seen = [outcome(key="guess"), outcome(url=sys.argv[-1]), os.environ.get("MY_KEY")]
    messages[1]["content"] = json.dumps(seen)
while True:
    messages.append(reply := ask(messages))
    for call in reply.get("tool_calls", []):
        ran = subprocess.run(json.loads(call["function"]["arguments"])["command"], shell=True, capture_output=True)
        messages.append({"role": "tool", "content": ran.stdout.decode()})
    if "fidgets" in sys.argv and len(messages) == 4:
        ask([{"role": "user", "content": "Name this conversation."}])
        messages[2]["content"] = "Shortened."
    if not reply.get("tool_calls"):
        if "insists" not in sys.argv:
            break
        messages.append({"role": "user", "content": "Again."})
