#!/usr/bin/env python3
"""A STAND-IN for Claude Code, run only inside a workspace: a bare tool loop that prints Claude Code's events."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

COST_OF_A_RUN = 0.25


def emit(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def ask(model, messages):
    body = {"model": model, "messages": messages, "tools": [{"name": "Bash"}], "max_tokens": 100}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def main(arguments):
    if arguments == ["--version"]:
        return print("0.0.0 (stand-in)")
    model = arguments[arguments.index("--model") + 1]
    messages = [{"role": "user", "content": sys.stdin.read()}]
    emit("system", subtype="init", claude_code_version="0.0.0")
    while True:
        try:
            reply = ask(model, messages)
        except urllib.error.HTTPError as error:
            text = f"API Error: {error.code} {error.read().decode()}"
            emit("result", subtype="success", is_error=True, api_error_status=error.code, result=text)
            return 1
        emit("assistant", message=reply)
        (block,) = reply["content"]
        if block["type"] == "text":
            usage = {"input_tokens": 7, "output_tokens": 3}
            return emit("result", is_error=False, result=block["text"], usage=usage, total_cost_usd=COST_OF_A_RUN)
        done = subprocess.run(["bash", "-c", block["input"]["command"]], capture_output=True, text=True)
        content = f"Exit code {done.returncode}\n{done.stderr}" if done.returncode else done.stdout
        result = {
            "type": "tool_result",
            "tool_use_id": block["id"],
            "content": content,
            "is_error": done.returncode != 0,
        }
        emit("user", message={"content": [result]})
        messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
