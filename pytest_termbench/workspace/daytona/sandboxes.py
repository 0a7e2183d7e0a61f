"""Starting, keeping and deleting sandboxes."""

import asyncio
import concurrent.futures
import contextlib
import functools
import threading
import uuid
from collections.abc import Callable
from typing import Any

from daytona import DaytonaError, v2

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import runtime, supervised
from pytest_termbench.workspace.blame import blame
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.daytona import plan
from pytest_termbench.workspace.daytona.channel import SandboxChannel
from pytest_termbench.workspace.daytona.images import BuiltImage, Images
from pytest_termbench.workspace.daytona.room import NoRoomError, Place, Room
from pytest_termbench.workspace.daytona.service import TRANSIENT, UNANSWERED, Service, closed_error
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import WorkspaceSpec
from pytest_termbench.workspace.supervised import SupervisedWorkspace

LIFETIME = 300
"""The seconds after which the service deletes a sandbox that we have not renewed."""
LABEL = "pytest-termbench"
_RENEWALS_IN_A_LIFETIME = 5
_BOOT_SECONDS = 600
_CLOSING_SECONDS = 30.0
_TRIES = 3
_rooms: Memo[Room] = Memo()


class Sandboxes:
    def __init__(self, service: Service, say: Say, say_once: Say) -> None:
        self._service, self._say, self._say_once = service, say, say_once
        self._images = Images(service, say, say_once)
        self._room = _rooms.get(service.account, lambda: Room(service.account))
        self._changed = threading.Condition()
        self._creating = 0
        self._ends: dict[Place, Callable[[], None]] = {}
        """For each sandbox that is not yet gone, what ends it."""
        self._has_waited: Memo[None] = Memo()
        self.undeleted: set[str] = set()

    def start(self, spec: WorkspaceSpec) -> Workspace:
        supervised.disks(spec, supervised.Image(""))  # It refuses a bad spec before anything is paid for.
        image = self._images.resolve(spec)
        with self._service.doing("start a sandbox"), contextlib.ExitStack() as on_failure:
            sandbox, place, delete = self._obtain(spec, image)
            on_failure.callback(delete)
            process = self._service.call(_start_process(sandbox))
            channel = SandboxChannel(
                self._service,
                sandbox,
                process,
                on_use=self._room.note_use,
                on_close=delete,
                memory_limited=bool(spec.limits.memory),
            )
            on_failure.callback(channel.close)
            with self._changed:
                self._check_open()
                self._ends[place] = channel.close
            described = image.described(_next_line(channel))
            channel.send_plan(plan.container(spec, described))
            for note in _next_line(channel)["notes"]:
                self._say_once(f"on Daytona, {note}")
            on_failure.pop_all()
        return SupervisedWorkspace(channel, spec, described, put_first=self._room.put_first)

    def close(self) -> None:
        with self._changed:
            self._service.interrupt()
            ends = list(self._ends.values())
        self._room.wake()
        for end in ends:
            end()
        with self._changed:
            self._changed.wait_for(lambda: not (self._ends or self._creating), _CLOSING_SECONDS)
        self._service.close()

    def _check_open(self) -> None:
        if self._service.interrupted:
            raise closed_error()

    def _obtain(self, spec: WorkspaceSpec, image: BuiltImage) -> tuple[v2.AsyncSandbox, Place, Callable[[], None]]:
        """Return a new sandbox, which is renewed until the function that comes with it is called."""

        def create() -> v2.AsyncSandbox:
            # Not interrupted by `close`, which would never learn of the sandbox.
            try:
                return self._service.submit(self._create(spec, image)).result()
            except concurrent.futures.CancelledError:
                raise closed_error() from None

        with self._changed:
            self._check_open()
            self._creating += 1
        try:
            sandbox, place = self._room.take(create, self._note_wait, self._check_open)
            released = asyncio.Event()
            delete = functools.partial(self._release, place, released)
            with self._changed:
                self._ends[place] = delete
            self._service.submit(self._renew_then_delete(sandbox, place, released))
            return sandbox, place, delete
        finally:
            with self._changed:
                self._creating -= 1
                self._changed.notify_all()

    def _note_wait(self, refusal: str) -> None:
        line = f"waiting for room in the Daytona account, off the agents' clocks: {refusal}"
        self._has_waited.get("room", lambda: self._say(line))

    async def _create(self, spec: WorkspaceSpec, image: BuiltImage) -> v2.AsyncSandbox:
        create = functools.partial(
            self._service.client.create,
            image.id,
            labels={LABEL: "workspace"},
            env={"DAYTONA_DOCKER_START": "off"},
            resources=plan.resources(spec.limits),
            cpu_arch=image.architecture,
            lifecycle_policy={"timeout_seconds": LIFETIME, "on_timeout": "delete", "idle_expiry_seconds": v2.DISABLED},
            idempotency_key=uuid.uuid4().hex,  # So a request that got no answer can be sent again.
            wait_seconds=3,
            create_timeout_seconds=_BOOT_SECONDS,
        )
        if not spec.network:
            create = functools.partial(create, network_policy={"block_all": True})
        try:
            for pause in range(1, _TRIES):
                with contextlib.suppress(*UNANSWERED):
                    return await create()
                await asyncio.sleep(pause)
            return await create()
        except (v2.RateLimitError, v2.ServiceUnavailableError) as error:
            raise NoRoomError(self._service.words(error), error.limit or "", error.current, error.max) from None

    def _release(self, place: Place, released: asyncio.Event) -> None:
        self._room.leave(place)
        with contextlib.suppress(RuntimeError):  # The loop may have been closed.
            self._service.loop.call_soon_threadsafe(released.set)

    async def _renew_then_delete(self, sandbox: v2.AsyncSandbox, place: Place, released: asyncio.Event) -> None:
        self.undeleted.add(sandbox.id)
        renewing = asyncio.create_task(_renew(sandbox))
        try:
            await released.wait()
            renewing.cancel()
            await _delete(sandbox)
            self.undeleted.discard(sandbox.id)
        except DaytonaError as error:
            problem = self._service.words(error)
            self._say(f"the sandbox {sandbox.id} was not deleted, and will expire in {LIFETIME} s: {problem}")
        finally:
            self._room.free(place)
            with self._changed:
                del self._ends[place]
                self._changed.notify_all()


async def _start_process(sandbox: v2.AsyncSandbox) -> v2.AsyncProcessHandle:
    if sandbox.state != "started":
        await sandbox.wait(timeout=_BOOT_SECONDS)
    return await sandbox.process.start(argv=plan.COMMAND, env=runtime.ENVIRONMENT, cwd="/", user="root", stdin="open")


async def _renew(sandbox: v2.AsyncSandbox) -> None:
    while True:
        await asyncio.sleep(LIFETIME / _RENEWALS_IN_A_LIFETIME)
        # One that is lost is made up for by the next. If the sandbox has gone, its channel says so.
        with contextlib.suppress(DaytonaError):
            await sandbox.update_lifecycle_policy(timeout_seconds=LIFETIME)


async def _delete(sandbox: v2.AsyncSandbox) -> None:
    with contextlib.suppress(v2.NotFoundError):
        for pause in range(1, _TRIES):
            with contextlib.suppress(*TRANSIENT):
                await sandbox.delete()
                return
            await asyncio.sleep(pause)
        await sandbox.delete()


def _next_line(channel: SandboxChannel) -> dict[str, Any]:
    line = channel.receive_line(supervised.GRACE)
    if line is None:
        raise blame("the workspace did not start", channel.examine(ended=True), agent_has_acted=False)
    if "problem" in line:
        raise AttemptError(Stop.WORKSPACE_FAILED, f"the workspace did not start in its sandbox: {line['problem']}")
    return line
