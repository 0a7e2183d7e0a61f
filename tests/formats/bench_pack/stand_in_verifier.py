"""A stand-in for a Bench Pack's verifier: CLI-40's routes and shapes, around one task of our own."""

import json
import os
import re
import subprocess
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ANSWER = Path("/tmp/answer")


def ask(model, generation, scenario):
    body = {"model": model["exposedModel"], "messages": [{"role": "user", "content": scenario}]}
    body["temperature"] = generation.get("temperature")
    headers = {"authorization": f"Bearer {model['apiKey']}", "content-type": "application/json"}
    request = urllib.request.Request(
        f"{model['inferenceBaseUrl']}/chat/completions", json.dumps(body).encode(), headers
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def judge(reply):
    ANSWER.write_text("")
    script = re.sub("</?solution.*?>", "", reply)
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env={"VERIFIER": str(os.getpid())})
    correctness = 2 if ANSWER.read_text() == "ok\n" else 0
    return {
        "status": "pass" if correctness else "fail",
        "score": 25 * correctness + 50,
        "note": "" if correctness else "the answer is not ok",
        "rawLog": ran.stdout,
        "output": {"assistantMessages": [reply]},
        "verifier": {"details": {"verdict": "run", "correctness": correctness, "efficiency": 2, "discipline": 2}},
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"ok": True})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            if self.path == "/run-scenario":
                reply = ask(asked["model"], asked["generation"], asked["scenarioId"])
            else:
                reply = f"echo ok > {ANSWER}" if self.path == "/verify-canonical" else asked.get("solution", "")
            self.answer(200, judge(reply))
        except OSError as error:
            self.answer(500, {"error": str(error)})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


HTTPServer(("0.0.0.0", 4040), Handler).serve_forever()
