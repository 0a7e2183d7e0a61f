"""A private local socket for an ssh:// engine, which spares the client library its need for paramiko."""

import contextlib
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
import weakref
from urllib.parse import urlsplit


class SshBridge:
    """Each connection gets its own `ssh HOST docker system dial-stdio`, which ends when the connection does."""

    def __init__(self, host: str) -> None:
        address = urlsplit(host)
        socket_option = f"--host={shlex.quote(f'unix://{address.path}')} " if address.path.strip("/") else ""
        self._command = [
            *("ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15"),
            *(["-l", address.username] if address.username else []),
            *(["-p", str(address.port)] if address.port else []),
            *("--", address.hostname or "", f"docker {socket_option}system dial-stdio"),
        ]
        self.stderr = ""
        """What ssh last said."""
        folder = tempfile.mkdtemp(prefix="termbench-ssh-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.url = f"unix://{folder}/engine"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{folder}/engine")
        self._listener.listen()
        threading.Thread(target=self._accept, name="termbench-ssh", daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                threading.Thread(target=self._carry, args=(connection,), name="termbench-ssh", daemon=True).start()

    def _carry(self, connection: socket.socket) -> None:
        with connection:
            fd = connection.fileno()
            ssh = subprocess.run(
                self._command, stdin=fd, stdout=fd, stderr=subprocess.PIPE, check=False, start_new_session=True
            )
            self.stderr = ssh.stderr.decode(errors="replace").strip()
