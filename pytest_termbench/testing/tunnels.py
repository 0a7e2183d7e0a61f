"""What every back end promises about tunnels."""

import socket
import threading

from pytest_termbench.testing.helpers import LONG, echo, out, serving, skip_if_refused
from pytest_termbench.workspace.protocol import Workspace

CLIENTS = """
import os, socket, sys, threading
def talk():
    sent = os.urandom(1_500_000)
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        threading.Thread(target=lambda: (connection.sendall(sent), connection.shutdown(socket.SHUT_WR))).start()
        os.write(1, b"%d" % (connection.makefile("rb").read() == sent))
for _ in range(6):
    threading.Thread(target=talk).start()
"""


class TunnelTests:
    @skip_if_refused()
    def test_several_connections_carry_bytes_both_ways(self, workspace: Workspace) -> None:
        with serving(echo) as port:
            assert out(workspace, f"python - {workspace.tunnel(port)}", stdin=CLIENTS.encode()) == "111111"

    @skip_if_refused()
    def test_a_reply_streams_while_the_command_does(self, workspace: Workspace) -> None:
        heard = threading.Event()

        def reply_in_two_parts(connection: socket.socket) -> None:
            connection.sendall(b"first\n")
            if heard.wait(LONG):
                connection.sendall(b"second\n")

        with serving(reply_in_two_parts) as port:
            command = f"cat < /dev/tcp/127.0.0.1/{workspace.tunnel(port)}"
            assert out(workspace, command, on_output=lambda *_: heard.set()) == "first\nsecond"

    @skip_if_refused()
    def test_a_client_that_stops_reading_holds_up_nothing_and_its_end_is_noticed(self, workspace: Workspace) -> None:
        ended = threading.Event()

        def send_a_flood(connection: socket.socket) -> None:
            try:
                for _ in range(200):
                    connection.sendall(bytes(1 << 20))
            except OSError:
                ended.set()

        with serving(send_a_flood) as port:
            out(workspace, f"exec 3< /dev/tcp/127.0.0.1/{workspace.tunnel(port)}; head -c 1 <&3; sleep 600 &")
            assert out(workspace, "echo served") == "served"
            workspace.stop_agent(keep_services=False)
            assert ended.wait(LONG)

    @skip_if_refused()
    def test_a_server_that_has_gone_closes_the_connection(self, workspace: Workspace) -> None:
        with serving(echo) as port:
            inside = workspace.tunnel(port)
        assert out(workspace, f"cat < /dev/tcp/127.0.0.1/{inside}") == ""
