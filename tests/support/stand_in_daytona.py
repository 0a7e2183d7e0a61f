"""A stand-in for Daytona's service, on loopback. The SDK's generated models check each request and each reply.

It shows that we use the SDK as its source describes the service. It cannot show that the service behaves so.
"""

import base64
import contextlib
import hashlib
import json
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from daytona.v2._gen import api, toolbox

from tests.support.stand_in_daytona_engine import TOKEN, BuildFailedError, Engine, Process

KEY = "stand-in-key-0123456789"
_NOW = "2026-01-01T00:00:00Z"


@dataclass
class Sandbox:
    id: str
    request: api.CreateSandboxRequest
    expires: float
    container: str = ""
    status: str = "running"
    process: Process | None = None
    renewals: int = 0


@dataclass
class Build:
    id: str
    status: str = "building"
    image: str = ""
    error: str | None = None
    log: list = field(default_factory=list)
    done: threading.Event = field(default_factory=threading.Event)


class RefusalError(Exception):
    def __init__(self, status, code, message, **more):
        self.status, self.body = status, {"code": code, "message": message, "source": "DAYTONA_API", **more}


class StandInDaytona(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, docker):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.variables = {"DAYTONA_V2_API_URL": self.url, "DAYTONA_SANDBOX_EVENTS": "0", "DAYTONA_API_KEY": KEY}
        self.engine = Engine(docker)
        self.lock = threading.Lock()
        self.contexts, self.builds, self.sandboxes = {}, {}, {}
        self.reset()

    def reset(self):
        self.limit = None
        self.refusals = self.most_at_once = self.streams = 0
        self.faults = {}
        """By the name of a route, what its next requests get: a `RefusalError`, or "drop" to lose the reply."""
        self.cut_every = None
        """The frames after which each stream is cut."""
        self.loses_frames = False

    @property
    def running(self):
        return [each for each in list(self.sandboxes.values()) if each.status == "running"]

    def end(self, sandbox, status):
        was, sandbox.status = sandbox.status, status
        if was == "running" and sandbox.container:
            self.engine.remove(sandbox.container)

    def service_actions(self):
        for sandbox in self.running:
            if time.monotonic() > sandbox.expires:
                self.end(sandbox, "deleted")

    def handle_error(self, request, client_address):
        with contextlib.suppress(ConnectionError):
            raise


def _checked(model, body):
    return model.from_dict(body) and body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    ROUTES = {
        "POST /build-contexts": "declare_context",
        "PUT /storage/([^/]+)": "store_context",
        "POST /build-contexts/([^/]+)/complete": "complete_context",
        "POST /images": "create_image",
        "GET /images/([^/]+)": "get_image",
        "GET /images/([^/]+)/build-logs-url": "find_build_log",
        "GET /build-logs/images/([^/]+)": "follow_build_log",
        "POST /sandboxes": "create",
        "GET /sandboxes/batch-wait": "batch_wait",
        "GET /sandboxes/([^/]+)": "get_sandbox",
        "PATCH /sandboxes/([^/]+)/lifecycle-policy": "renew",
        "DELETE /sandboxes/([^/]+)": "delete",
        "POST /toolbox/([^/]+)/processes": "start",
        "GET /toolbox/([^/]+)/processes/p": "get_process",
        "POST /toolbox/([^/]+)/processes/p/stdin": "write",
        "GET /toolbox/([^/]+)/processes/p/logs": "follow",
    }

    def answer(self):
        url = urlsplit(self.path)
        self.query, self.data = dict(parse_qsl(url.query)), self.rfile.read(int(self.headers["Content-Length"] or 0))
        routes = ((name, re.fullmatch(route, f"{self.command} {url.path}")) for route, name in self.ROUTES.items())
        name, found = next((name, found) for name, found in routes if found)
        wanted = {"toolbox": f"Bearer {TOKEN}", "storage": None}.get(url.path.split("/")[1], f"Bearer {KEY}")
        fault = self.server.faults[name].pop(0) if self.server.faults.get(name) else None
        try:
            if self.headers["Authorization"] != wanted:
                raise RefusalError(401, "UNAUTHORIZED", "invalid credentials")
            if isinstance(fault, RefusalError):
                raise fault
            status, body = 200, getattr(self, name)(*found.groups())
        except RefusalError as refusal:
            model = toolbox.ErrorEnvelope if url.path.startswith("/toolbox") else api.ErrorBody
            status, body = refusal.status, _checked(model, refusal.body)
        if fault == "drop" or self.close_connection:
            self.close_connection = True
            return
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status if data else 204)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass

    def declare_context(self):
        request = api.CreateBuildContextUploadRequest.from_json(self.data)
        return self._upload(request.sha256, request.bytes)

    def store_context(self, digest):
        assert hashlib.sha256(self.data).hexdigest() == digest
        self.server.contexts[digest] = self.data

    def complete_context(self, digest):
        return self._upload(digest, len(self.server.contexts[digest]))

    def create_image(self):
        """It builds whatever it is sent, so that the tests see each build that we ask for."""
        request = api.CreateImageRequest.from_json(self.data)
        build = Build(f"img_{uuid.uuid4().hex}")
        self.server.builds[build.id] = build

        def work():
            try:
                build.image = self.server.engine.build(self.server.contexts[request.context_upload_id], build.log)
                build.status = "ready"
            except BuildFailedError as error:
                build.status, build.error = "failed", str(error)
            build.done.set()

        threading.Thread(target=work, daemon=True).start()
        return self.get_image(build.id)

    def get_image(self, name):
        build = self._find(self.server.builds, name, "IMAGE_NOT_FOUND")
        if "wait" in self.query:
            build.done.wait(int(self.query["timeout_ms"]) / 1000)
        flags = {"anonymous": True, "default": False, "deprecated": False, "format_outdated": False, "platform": False}
        fixed = {"class": "linux", "format_version": 2, "origin": "dockerfile", "retention": "idle"}
        places = {"region_id": "here", "region_ids": ["here"], "created_at": _NOW, "updated_at": _NOW}
        return _checked(api.Image, flags | fixed | places | {"id": name, "status": build.status, "error": build.error})

    def find_build_log(self, name):
        return _checked(api.BuildLogsUrl, {"url": f"{self.server.url}/build-logs/images/{name}"})

    def follow_build_log(self, name):
        log = "".join(self.server.builds[name].log).encode() or b"\n"
        self._begin_stream()
        chunk = {"data_base64": base64.b64encode(log).decode(), "start_offset": "0", "next_offset": str(len(log))}
        self._event("log", api.BuildLogChunk, chunk, "id: end\n")
        self._event("done", api.BuildLogDone, {"output_complete": True, "reason": "terminal", "status": "failed"})

    def create(self):
        server, request = self.server, api.CreateSandboxRequest.from_json(self.data)
        image = self._find(server.builds, request.image, "IMAGE_NOT_FOUND").image
        name = f"sbx_{self.headers['Idempotency-Key']}"
        assert request.lifecycle_policy.on_timeout == "delete"
        with server.lock:
            if is_new := name not in server.sandboxes:
                if server.limit is not None and (used := len(server.running)) >= server.limit:
                    server.refusals += 1
                    counts = {"limit": "max_concurrent_sandboxes", "current": used, "max": server.limit}
                    raise RefusalError(429, "LIMIT_EXCEEDED", f"at most {server.limit} sandboxes at once", **counts)
                server.sandboxes[name] = Sandbox(name, request, float("inf"))
                server.most_at_once = max(server.most_at_once, len(server.running))
        if is_new:
            server.sandboxes[name].container = server.engine.run(image)
            server.sandboxes[name].expires = time.monotonic() + request.lifecycle_policy.timeout_seconds
        body = {"id": name, "name": name, "status": "running", "wait_cap_seconds": 3, "access_token": TOKEN}
        return _checked(api.SandboxCreateOperation, body | {"toolbox_proxy_url": f"{server.url}/toolbox"})

    def get_sandbox(self, name):
        sizes = {"cores_max": 1, "cpu": 1, "disk_mib": 1024, "memory_mib": 1024, "port_map": []}
        status = self._find(self.server.sandboxes, name).status
        body = {"id": name, "name": name, "class": "linux", "region_id": "here", "status": status}
        return _checked(api.Sandbox, body | sizes | {"toolbox_proxy_url": f"{self.server.url}/toolbox"})

    def batch_wait(self):
        return _checked(api.SandboxList, {"sandboxes": [self.get_sandbox(it) for it in self.query["ids"].split(",")]})

    def renew(self, name):
        seconds = api.UpdateSandboxLifecyclePolicyRequest.from_json(self.data).timeout_seconds
        sandbox = self._find(self.server.sandboxes, name)
        sandbox.expires, sandbox.renewals = time.monotonic() + seconds, sandbox.renewals + 1
        policy = {"timeout_seconds": seconds, "on_timeout": "delete", "wake_on_request": False}
        return _checked(api.SandboxLifecyclePolicy, {"id": name, "lifecycle_policy": policy})

    def delete(self, name):
        self.server.end(self._find(self.server.sandboxes, name), "deleted")
        return _checked(api.AsyncOperation, {"id": name, "status": "deleting"})

    def start(self, name):
        sandbox, request = self._running(name), toolbox.CreateProcessRequest.from_json(self.data)
        sandbox.process = Process(self.server.engine.api, sandbox.container, request)
        return self.get_process(name)

    def get_process(self, name):
        code = self._running(name).process.exit_code
        state = {"state": "running"} if code is None else {"state": "terminal", "reason": "exited", "exitCode": code}
        fixed = {"id": "p", "createdAt": _NOW, "cwd": "/", "keepLogs": "on_exit_ttl", "kind": "exec", "stdin": "open"}
        return _checked(toolbox.ProcessDto, fixed | state | {"truncatedHead": False})

    def write(self, name):
        process, request = self._running(name).process, toolbox.StdinRequest.from_json(self.data)
        assert request.encoding == "base64"
        try:
            process.write(base64.b64decode(request.data))
        except OSError:
            raise RefusalError(409, "PROCESS_TERMINAL", "the process has ended", source="DAYTONA_DAEMON") from None

    def follow(self, name):
        server, sandbox = self.server, self._running(name)
        process, position, sent = sandbox.process, int(self.query.get("cursor", 0)), 0
        assert (self.query["encoding"], self.query["follow"]) == ("base64", "true")
        server.streams += 1
        self._begin_stream()
        while sent != server.cut_every:
            with process.changed:
                process.changed.wait_for(lambda at=position: at < process.end or process.exit_code is not None)
                if server.loses_frames:
                    process.drop_frames()
                frame, first = process.frames.get(position), process.first
            if sandbox.status != "running":
                return
            if position < first:
                body = {"cursor": str(position), "firstAvailableCursor": str(first), "message": "frames were evicted"}
                self._event("warning", toolbox.ProcessWarningEventDto, body)
                position = first
            elif frame:
                position, sent = position + 1, sent + 1
                body = {"channel": frame[0], "data": base64.b64encode(frame[1]).decode(), "timestamp": 0}
                self._event("log", toolbox.LogFrameDto, body | {"cursor": str(position)})
            else:
                self._event("state", toolbox.ProcessStateEventDto, self.get_process(name) | {"cursor": str(position)})
                self._event("eof", toolbox.ProcessEofEventDto, {"cursor": str(position)})
                return

    def _upload(self, digest, size):
        ready = digest in self.server.contexts
        parts = [] if ready else [{"part_number": 1, "bytes": size, "url": f"{self.server.url}/storage/{digest}"}]
        body = {"id": digest, "sha256": digest, "bytes": size, "dockerfile": "Dockerfile", "region_id": "here"}
        return _checked(api.BuildContextUpload, body | {"parts": parts, "state": "ready" if ready else "uploading"})

    def _find(self, things, name, code="NOT_FOUND"):
        if name not in things:
            raise RefusalError(404, code, f"there is no {name}")
        return things[name]

    def _running(self, name):
        if (sandbox := self._find(self.server.sandboxes, name)).status != "running":
            raise RefusalError(409, "SANDBOX_NOT_RUNNING", "the sandbox is not running", source="DAYTONA_PROXY")
        return sandbox

    def _begin_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()

    def _event(self, name, model, body, more=""):
        self.wfile.write(f"event: {name}\n{more}data: {json.dumps(_checked(model, body))}\n\n".encode())


@contextlib.contextmanager
def stand_in_daytona(docker):
    with StandInDaytona(docker) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            for sandbox in server.running:
                server.end(sandbox, "deleted")
