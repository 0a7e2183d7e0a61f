"""A stand-in for the internet, so that tests of network policies ask no name server and leave no machine."""

import contextlib
import socket
from ipaddress import ip_address

import pytest

from pytest_termbench.workspace.network.outside import Outside

FAR, FAR6 = "203.0.113.7", "2001:db8::7"
"""Addresses that are kept for documentation. Nothing is ever sent to them."""


class StandInInternet(Outside):
    """Has the names that it is given. Every address leads to this machine's loopback."""

    def __init__(self, names, belongs_to_engine=lambda _: False):
        super().__init__(belongs_to_engine)
        self.names, self.looked_up, self.connected = names, [], []

    def look_up(self, name):
        self.looked_up.append(name)
        if name not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [ip_address(address) for address in self.names[name].split()]

    def connect(self, host, port):
        self.connected.append(str(host))
        return super().connect("127.0.0.1", port)


@contextlib.contextmanager
def stand_in_internet(docker, names):
    """Put one behind the gateways that a back end makes, with no proxy of this machine's in between."""
    internet = StandInInternet(names)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
            patch.delenv(name, raising=False)
        patch.setattr(docker.containers, "outside", internet)
        yield internet


def page(connection):
    """Answer any HTTP request with `hello`."""
    connection.recv(65536)
    connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello")
