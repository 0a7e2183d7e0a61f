"""The channel between an xdist worker and the controller. It carries calls on the coordinator and the job queue.

Workers therefore share no disk with the controller, and may be on other machines.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, get_type_hints

from pydantic import JsonValue, TypeAdapter
from pydantic_core import to_json

from pytest_termbench.running.audit import AuditRow
from pytest_termbench.running.config import RunConfig
from pytest_termbench.running.coordinator import Admission, LocalCoordinator, RunCoordinator, RunPlan
from pytest_termbench.running.resources import Resources
from pytest_termbench.support.secrets import KEY_VARIABLES, URL_VARIABLES
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.base import encodable
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.trial import Key

if TYPE_CHECKING:
    from pytest_termbench.running.job_queue import Ended, LocalJobQueue, Queued

_QUEUE = "queue."
"""Before the name of a method of the job queue."""
_GONE = "the controlling pytest process has gone"
_STOPPED = {"answer": "stopped", "reason": _GONE}


class WorkerConnection:
    """The controller's end. Made before the worker starts, and hands it the run's configuration."""

    def __init__(
        self,
        node: Any,
        run_config: RunConfig,
        coordinator: LocalCoordinator,
        queue: LocalJobQueue | None,
        *,
        is_first: bool,
    ) -> None:
        self._coordinator, self._queue, self._name = coordinator, queue, node.gateway.id
        self._channel = node.gateway.newchannel()
        self._lock = threading.Lock()
        self._slots = 0
        self._closed = False
        coordinator.count_workers(1)
        self._channel.setcallback(self._receive, endmarker=None)
        node.workerinput["termbench"] = {
            "run_config": run_config.model_copy(update={"upload": None}).model_dump_json(),
            "channel": self._channel,
            "runs_preflight": is_first,
            # Local workers inherit these, and only ssh would carry them in private.
            "environment": _variables(run_config.settings) if node.gateway.spec.ssh else {},
        }

    def close(self) -> None:
        """Give back all that the worker held."""
        with self._lock:
            was_open, self._closed = not self._closed, True
        self._count_slots(0)
        if self._queue:
            self._queue.lose(self._name)
        self._coordinator.count_workers(-was_open)

    def hang_up(self) -> None:
        """Close the channel, at which the worker ends its attempt. xdist alone would let it go on for seconds."""
        with suppress(OSError):
            self._channel.close()

    def _receive(self, message: tuple[int | None, str, bytes] | None) -> None:
        if message is None:
            self.close()
        elif message[0] is None:
            self._serve(*message)  # In order, so that a result is stored before its test is reported.
        else:
            threading.Thread(target=self._serve, args=message, name="termbench-worker-call", daemon=True).start()

    def _serve(self, ticket: int | None, method: str, arguments: bytes) -> None:
        try:
            if method == "release_slot":
                self._count_slots(-1)
                return
            owner = self._queue if method.startswith(_QUEUE) else self._coordinator
            answer = getattr(owner, method.removeprefix(_QUEUE))(*_types(method)[0].validate_json(arguments))
        except Exception as error:  # A bug of ours. Left to execnet, it would leave the worker waiting.
            self._coordinator.fail(f"the controller could not serve {method}: {error!r}")
            self.hang_up()
            return
        if method == "acquire_slot" and answer is None:
            self._count_slots(1)
        if ticket is not None:
            with suppress(OSError):  # A worker that has died needs no answer.
                self._channel.send((ticket, to_json(encodable(answer))))

    def _count_slots(self, change: int) -> None:
        with self._lock:
            held = self._slots + max(change, 0)
            self._slots = 0 if self._closed else self._slots + change
            for _ in range(held - self._slots):
                self._coordinator.release_slot()


def join(handover: dict[str, Any], on_disconnect: Callable[[], None]) -> Resources:
    """Make a worker's resources from what `WorkerConnection` handed over."""
    for name, value in handover["environment"].items():
        os.environ.setdefault(name, value)
    run_config = RunConfig.model_validate_json(handover["run_config"])
    coordinator = RemoteCoordinator(handover["channel"], on_disconnect)
    return Resources(run_config, coordinator, runs_preflight=handover["runs_preflight"])


class RemoteCoordinator(RunCoordinator):
    """A worker's end."""

    def __init__(self, channel: Any, on_disconnect: Callable[[], None]) -> None:
        super().__init__()
        self._channel, self._on_disconnect = channel, on_disconnect
        self._tickets = itertools.count()
        self._waiting: dict[int, SimpleQueue[bytes | None]] = {}
        self._gone = False
        channel.setcallback(self._receive, endmarker=None)

    def begin(self, plan: RunPlan) -> str | None:
        return self.ask("begin", plan, if_gone=_GONE)  # type: ignore[no-any-return]

    def facts(self, variant: str) -> dict[str, JsonValue]:
        return dict(self.ask("facts", variant, if_gone={}))

    def admit(self, key: Key) -> Admission:
        return Admission.model_validate(self.ask("admit", key, if_gone=_STOPPED))

    def acquire_slot(self) -> str | None:
        return self.ask("acquire_slot", if_gone=_GONE)  # type: ignore[no-any-return]

    def release_slot(self) -> None:
        self.tell("release_slot")

    def spend(self, usage: Usage) -> None:
        self.tell("spend", usage)

    def say(self, line: str) -> None:
        self.tell("say", line)

    def log(self, key: Key, text: str) -> None:
        self.tell("log", key, text)

    def add_result(self, record: Record, transcript: Transcript) -> None:
        self.tell("add_result", record, transcript)

    def add_audit_row(self, row: AuditRow) -> None:
        self.tell("add_audit_row", row)

    def stop(self, reason: str) -> None:
        self.tell("stop", reason)

    def ask(self, method: str, *arguments: object, if_gone: object) -> Any:
        ticket = next(self._tickets)
        inbox = self._waiting[ticket] = SimpleQueue()
        self._send(ticket, method, *arguments)
        answer = None if self._gone else inbox.get()
        return if_gone if answer is None else _types(method)[1].validate_json(answer)

    def tell(self, method: str, *arguments: object) -> None:
        """Make a call that needs no answer. Such calls are served in order."""
        self._send(None, method, *arguments)

    def _send(self, ticket: int | None, method: str, *arguments: object) -> None:
        try:
            self._channel.send((ticket, method, to_json(encodable(arguments))))
        except OSError:
            self._gone = True

    def _receive(self, message: tuple[int, bytes] | None) -> None:
        if message is not None:
            self._waiting.pop(message[0]).put(message[1])
            return
        self._gone = True
        for inbox in list(self._waiting.values()):
            inbox.put(None)
        self._on_disconnect()


class RemoteJobQueue:
    """A worker's way to the run's job queue."""

    def __init__(self, coordinator: RemoteCoordinator) -> None:
        self._ask, self._tell = coordinator.ask, coordinator.tell

    def fill(self, attempts: list[Queued], max_failures: int) -> None:
        self._tell("queue.fill", attempts, max_failures)

    def admit(self, number: int) -> Admission:
        return Admission.model_validate(self._ask("queue.admit", number, if_gone=_STOPPED))

    def withdraw(self, number: int) -> bool:
        return bool(self._ask("queue.withdraw", number, if_gone=False))

    def stop_running_ahead(self) -> None:
        self._tell("queue.stop_running_ahead")

    def join(self, process: str) -> None:
        self._tell("queue.join", process)

    def take(self, process: str) -> int | None:
        return self._ask("queue.take", process, if_gone=None)  # type: ignore[no-any-return]

    def end(self, number: int, ended: Ended) -> None:
        self._tell("queue.end", number, ended)

    def wait(self, number: int) -> Ended | None:
        return self._ask("queue.wait", number, if_gone=None)  # type: ignore[no-any-return]

    def leave(self, process: str, abandon: bool) -> None:
        self._tell("queue.leave", process, abandon)


@cache
def _types(method: str) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """Return the readers of a method's arguments and of its answer."""
    owner: type = RunCoordinator
    if method.startswith(_QUEUE):
        from pytest_termbench.running.job_queue import JobQueue

        owner = JobQueue
    *arguments, answer = get_type_hints(getattr(owner, method.removeprefix(_QUEUE))).values()
    return TypeAdapter(tuple[*arguments]), TypeAdapter(answer)  # type: ignore[valid-type]


def _variables(settings: Settings) -> dict[str, str]:
    """Return the host variables that this run may read."""
    named = [name for each in settings.variants for name in (each.key_env, *each.agent_env, *each.header.values())]
    names = (*KEY_VARIABLES, *URL_VARIABLES, *settings.allow_env, *filter(None, named))
    return {name: os.environ[name] for name in names if name in os.environ}
