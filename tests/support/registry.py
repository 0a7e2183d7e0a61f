"""A stand-in for an image registry on loopback, which serves any image that it is told to hold."""

import base64
import contextlib
import gzip
import hashlib
import io
import json
import socket
import tarfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class StandInRegistry(ThreadingHTTPServer):
    def __init__(self, login):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.auth = login and base64.b64encode(login.encode()).decode()
        self.objects = {}
        self.limited = False
        self.stalls = False
        self.closing = threading.Event()

    def add(self, *architectures, file="architecture", mark=None, packed_at=0):
        """Returns the name of a new image, whose only file says which one it is."""
        entries = []
        for architecture in architectures:
            with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
                member = tarfile.TarInfo(file)
                member.size, member.mode = len(architecture), 0o755
                member.uname = mark or uuid.uuid4().hex[:16]  # So that no engine has this layer.
                archive.addfile(member, io.BytesIO(architecture.encode()))
            packed = gzip.compress(layer.getvalue(), mtime=packed_at)
            platform = {"os": "linux", "architecture": architecture}
            config = platform | {
                "config": {"Env": [f"MARK={uuid.uuid4().hex}", f"MADE_FOR={architecture}"]},
                "rootfs": {"type": "layers", "diff_ids": [_digest(layer.getvalue())]},
                "history": [{"created_by": "the stand-in"}],
            }
            manifest = {
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "config": self._hold("application/vnd.docker.container.image.v1+json", config),
                "layers": [self._hold("application/vnd.docker.image.rootfs.diff.tar.gzip", packed)],
            }
            entries.append(self._hold(MANIFEST, manifest) | {"platform": platform})
        index = self._hold(INDEX, {"schemaVersion": 2, "mediaType": INDEX, "manifests": entries})
        self.objects[tag := uuid.uuid4().hex] = self.objects[index["digest"]]
        return f"{self.host}/stand-in:{tag}"

    def _hold(self, kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.objects[_digest(data)] = (kind, data)
        return {"mediaType": kind, "digest": _digest(data), "size": len(data)}


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":  # Engines try TLS first.
            self.connection.recv(65536)
            self.connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def do_GET(self):
        registry = self.server
        if registry.auth and self.headers["Authorization"] != f"Basic {registry.auth}":
            self._refuse(401, "UNAUTHORIZED", "wrong login")
        elif self.path == "/v2/":
            self._send(200, "application/json", b"{}")
        elif registry.limited:
            self._refuse(429, "TOOMANYREQUESTS", "You have reached your pull rate limit")
        elif registry.stalls:
            registry.closing.wait()
        elif held := registry.objects.get(self.path.rpartition("/")[2]):
            self._send(200, *held)
        else:
            self._refuse(404, "MANIFEST_UNKNOWN", "manifest unknown")

    def do_HEAD(self):
        self.do_GET()

    def _refuse(self, status, code, message):
        self._send(status, "application/json", json.dumps({"errors": [{"code": code, "message": message}]}).encode())

    def _send(self, status, kind, data):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Docker-Content-Digest", _digest(data))
        self.send_header("WWW-Authenticate", 'Basic realm="stand-in"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in_registry(login=None):
    with StandInRegistry(login) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.closing.set()
            registry.shutdown()
