"""A stand-in for an MCP server, which needs only Python: `stdio`, or `http PORT` for /mcp and /sse."""

import json
import os
import queue
import subprocess
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "the-secret-is-42"
TEXT = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = {
    "get_secret": {"type": "object"},
    "run-bash": TEXT,
    "submit": {"type": "object", "properties": {}},
    "give": {"type": "object", "properties": {"kind": {"type": "string"}}},
}
SESSIONS = {}


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def give(kind, headers):
    if kind == "death":
        os._exit(3)
    if kind == "silence":
        time.sleep(600)
    if kind == "helper":
        subprocess.Popen(["sleep", "987"], stdout=subprocess.DEVNULL)
    if kind == "long":
        return text("<" + "x" * 2_000_000 + ">")
    return {
        "error": text("no such thing", isError=True),
        "structured": {"content": [], "structuredContent": {"size": 3}},
        "image": {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]},
        "header": text(f"you sent {headers.get('Authorization')}"),
    }.get(kind, text(str(os.getpid())))


def answer(message, headers):
    params = message.get("params") or {}
    if "id" not in message:
        return None
    newest = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if "newest" in sys.argv else {}
    if newest and message["method"] == "server/discover":
        reply = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    elif message["method"] == "initialize" and not newest:
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stand-in", "version": "1"}}
        reply = {"result": {"protocolVersion": "2025-06-18", "instructions": "Ask politely.", **about}}
    elif message["method"] == "tools/list":
        tools = [
            {"name": name, "description": f"Does {name}.", "inputSchema": schema} for name, schema in TOOLS.items()
        ]
        reply = {"result": {"tools": tools}}
    elif message["method"] == "tools/call" and params["name"] == "give":
        reply = {"result": give(params["arguments"].get("kind"), headers)}
    elif message["method"] == "tools/call":
        reply = {"result": text(SECRET if params["name"] == "get_secret" else "noted")}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    reply.get("result", {}).update(newest)
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path != "/sse":
            return self.reply(405)
        session = uuid.uuid4().hex
        events = SESSIONS[session] = queue.Queue()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"event: endpoint\ndata: /messages?{session}\n\n".encode())
        while True:
            self.wfile.write(f"event: message\ndata: {events.get()}\n\n".encode())

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers.get("Authorization") != os.environ.get("WANTED_HEADER"):
            return self.reply(401)
        if self.path == "/mcp":
            reply = answer(message, self.headers)
            return self.reply(200, reply) if reply else self.reply(202)
        if not self.path.startswith("/messages?"):
            return self.reply(405)
        self.reply(202)
        self.close_connection = True
        if reply := answer(message, self.headers):
            SESSIONS[self.path.partition("?")[2]].put(reply)
        return None

    def reply(self, status, body=""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close" if self.path != "/mcp" else "keep-alive")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[1] == "http":
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
    for line in sys.stdin:
        if reply := answer(json.loads(line), {}):
            print(reply, flush=True)
    if "stubborn" in sys.argv:
        time.sleep(600)
