"""Helpers for the workspace tests: waiting, small servers, and engines of the tests' own."""

import contextlib
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

from pytest_termbench.workspace.registry import create_backend

LONG = 60
"""A time limit that no command here should reach."""
SHORT = 0.3


def wait_until(condition, seconds=LONG):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def out(workspace, command, **options):
    result = workspace.run(command, timeout=LONG, **options)
    assert result.exit_code == 0, result
    return result.stdout.decode().strip()


def shell(workspace, command):
    return workspace.shell(command, timeout=LONG)


def commands(workspace):
    return sorted(process.command for process in workspace.processes())


def time_out(call, command):
    """Time a command out after it has printed `ready`, however slow the machine is."""
    seconds = SHORT
    while b"ready" not in (result := call(command, timeout=seconds)).stdout:
        assert seconds < LONG, result
        seconds *= 3
    assert (result.timed_out, result.exit_code) == (True, None), result
    return result


def cannot(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextlib.contextmanager
def serving(handle):
    """A TCP server on loopback that gives each connection to `handle`. Yields its port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def echo(connection):
    copy(connection, connection)


def engine_socket(docker):
    host = docker.containers.engine.host
    if not host.startswith("unix://"):
        pytest.skip("the engine is not on a Unix socket")
    return host.removeprefix("unix://")


@contextlib.contextmanager
def backend_at(host):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", host)
        backend = create_backend("docker", print)
    try:
        yield backend
    finally:
        backend.close()


@contextlib.contextmanager
def over_tcp(path):
    """The engine at the socket `path`, behind a port on loopback."""

    def forward(client):
        with socket.socket(socket.AF_UNIX) as engine:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            engine.connect(path)
            threading.Thread(target=copy, args=(client, engine), daemon=True).start()
            copy(engine, client)

    with serving(forward) as port:
        yield f"tcp://127.0.0.1:{port}"


@contextlib.contextmanager
def _own_service(program, arguments):
    """An engine with its own storage and its own network namespace, so that it changes nothing of the host's."""
    if os.getuid() != 0:
        pytest.skip(f"starting {program} takes root")
    if not shutil.which(program):
        cannot(f"{program} is not installed")
    folder = Path(tempfile.mkdtemp(prefix="tb-engine-"))  # Short, for the sockets in it.
    (folder / "empty.json").write_text("{}")
    # Podman's own defaults are above the hard limits of many machines.
    (folder / "containers.conf").write_text('[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]')
    command = [
        "env",
        f"CONTAINERS_CONF={folder}/containers.conf",
        "unshare",
        "--net",
        program,
        *(word.format(folder) for word in arguments),
    ]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        wait_until(lambda: (folder / "socket").exists() or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()
        yield f"unix://{folder}/socket", process
    finally:
        process.terminate()
        process.wait(LONG)

        def removed():
            mounts = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
            for mount in sorted((each for each in mounts if each.startswith(f"{folder}/")), reverse=True):
                subprocess.run(["umount", "--lazy", mount], check=False, capture_output=True)
            shutil.rmtree(folder, ignore_errors=True)
            return not folder.exists()

        wait_until(removed)


def own_podman():
    storage = ["--root={}/root", "--runroot={}/run", "--tmpdir={}/tmp", "--network-config-dir={}/networks"]
    settings = ["--cgroup-manager=cgroupfs", "--events-backend=file", "--storage-driver=overlay"]
    return _own_service("podman", [*storage, *settings, "system", "service", "--time=0", "unix://{}/socket"])


def own_docker():
    storage = ["--data-root={}/root", "--exec-root={}/run", "--pidfile={}/pid", "--config-file={}/empty.json"]
    names = [f"--containerd-namespace=test{os.getpid()}", f"--containerd-plugins-namespace=plugins{os.getpid()}"]
    return _own_service("dockerd", [*storage, *names, "--bridge=none", "--iptables=false", "--host=unix://{}/socket"])
