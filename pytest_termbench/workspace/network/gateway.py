"""The only way out of a workspace that has a network policy.

In each network namespace a router (supervisor/router.py) takes what has no other route, and passes it here over its
channel. It has no network of its own, so it cannot let anything through, and nothing that it says is trusted.
"""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from ipaddress import ip_address
from typing import Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.channel import Channel, SupervisorClient
from pytest_termbench.workspace.network.checkpoint import Checkpoint, Destination
from pytest_termbench.workspace.network.outside import Outside
from pytest_termbench.workspace.network.policy import Address, Rules
from pytest_termbench.workspace.spec import NetworkPolicy
from pytest_termbench.workspace.supervisor.wire import MAX_OUTSIDE_CONNECTIONS, MAX_QUESTIONS
from pytest_termbench.workspace.tunnel import Connection

_GRACE = 90.0
_PROTOCOLS = {1: "ICMP", 17: "UDP", 58: "ICMP"}
_PORTS = range(65536)


class Gateway:
    def __init__(self, policy: NetworkPolicy, outside: Outside) -> None:
        self._checkpoint = Checkpoint(policy, outside)
        self._routers: list[_Router] = []
        self._closed = False

    def add(self, channel: Channel) -> None:
        """Serve the router at the other end of `channel`, and wait until it takes traffic."""
        router = _Router(channel, self._checkpoint)
        self._routers.append(router)
        router.ask("start", "cannot set up the network policy")

    def set_policy(self, policy: NetworkPolicy) -> None:
        self._checkpoint.rules = Rules(policy)
        for router in self._routers:
            router.end_what_is_not_allowed()
        self.check()

    def take_blocked(self) -> list[str]:
        self.check()
        return self._checkpoint.take_blocked()

    def check(self) -> None:
        """Raise if traffic may have failed through a fault of ours. All that a router saw before is then noted."""
        for router in [] if self._closed else self._routers:
            router.ask("check", "the network policy's gateway failed")

    def close(self) -> None:
        self._closed = True
        for router in self._routers:
            router.close()


class _Passage:
    """One connection, from the workspace's first packet on."""

    def __init__(self, tell: Callable[[str, bytes], None], port: int) -> None:
        self.tell, self.port = tell, port
        self.connection = Connection(tell, self.reset)
        self.destination: Destination | None = None
        """Known once it is connected."""

    def reset(self) -> None:
        self.tell("reset", b"")
        self.connection.end()


class _Router:
    """The host's end of one router. Each lookup and each connection has a thread."""

    def __init__(self, channel: Channel, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._lock = threading.Lock()
        self._passages: dict[int, _Passage] = {}
        # The router keeps to its limits. The rest is for threads that it has already heard the last of.
        self._room = threading.Semaphore(2 * (MAX_OUTSIDE_CONNECTIONS + MAX_QUESTIONS))
        self._failure = ""
        self._client = SupervisorClient(channel, self._receive)

    def ask(self, operation: str, problem: str) -> None:
        try:
            list(self._client.ask(operation, 0, _GRACE))
        except AttemptError as error:
            self.close()
            cause = str(error).replace("the workspace", "its helper container")
            raise AttemptError(Stop.WORKSPACE_FAILED, f"{problem}: {cause}", fatal=error.fatal) from error
        if self._failure:
            raise AttemptError(Stop.WORKSPACE_FAILED, f"{problem}: {self._failure}")

    def end_what_is_not_allowed(self) -> None:
        with self._lock:
            for passage in self._passages.values():
                if (destination := passage.destination) and not self._checkpoint.allows(destination):
                    passage.destination = None
                    passage.reset()
                    self._checkpoint.note_ended(destination, passage.port)

    def close(self) -> None:
        self._client.close("the workspace was closed")
        with self._lock:
            for passage in self._passages.values():
                passage.connection.end()

    def _receive(self, message: list[Any], body: bytes) -> None:
        match message:
            case ["question", int(number)]:
                self._in_thread(lambda: self._answer(number, body))
            case ["open", int(number), int(port)] if port in _PORTS and number not in self._passages:
                address = ip_address(body)
                with self._lock:
                    self._passages[number] = _Passage(lambda event, data: self._tell(number, event, data), port)
                self._in_thread(lambda: self._serve(number, address))
            case ["other", int(protocol), int(port)] if port in _PORTS:
                self._checkpoint.note_other(_PROTOCOLS.get(protocol, "not TCP"), ip_address(body), port)
            case ["data" | "taken" | "refused" as event, int(number)]:
                if passage := self._passages.get(number):
                    passage.connection.receive(event, body)
            case _:
                raise ValueError("an unknown message")

    def _answer(self, number: int, question: bytes) -> None:
        answer = b""
        with self._noting_failure():
            answer = self._checkpoint.answer(question)
        self._client.tell("answer", question=number, data=answer)

    def _serve(self, number: int, address: Address) -> None:
        passage = self._passages[number]
        with self._noting_failure():
            if connected := self._checkpoint.connect(address, passage.port):
                self._carry(passage, *connected)
        with self._lock:
            del self._passages[number]
        passage.tell("close", b"")

    def _carry(self, passage: _Passage, link: socket.socket, destination: Destination) -> None:
        with link:
            with self._lock:
                # The policy may have changed while it was connecting.
                if not (self._checkpoint.allows(destination) and self._client.is_open):
                    self._checkpoint.note_ended(destination, passage.port)
                    return
                passage.destination = destination
                passage.tell("connected", b"")
            passage.connection.carry(link)

    def _in_thread(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self._room.release()

        if not self._room.acquire(blocking=False):
            raise ValueError("too many connections")
        threading.Thread(target=run, name="termbench-gateway", daemon=True).start()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Keep a fault of the host's for the next check, as the workspace takes it for the network's own answer."""
        try:
            yield
        except Exception as error:
            self._failure = self._failure or str(error) or type(error).__name__

    def _tell(self, number: int, event: str, data: bytes) -> None:
        self._client.tell("connection", connection=number, event=event, data=data)
