"""The SDK's client, on an event loop of its own. Its synchronous client cannot be woken from a stream or a wait."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
import warnings
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

from daytona import DEFAULT_V2_API_URL, AsyncDaytona, DaytonaConfig, DaytonaError, v2

from pytest_termbench.support.secrets import Secrets
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.blame import not_started
from pytest_termbench.workspace.cache import key

T = TypeVar("T")
UNANSWERED = (v2.ConnectionError, v2.ClientTimeoutError)
TRANSIENT = (*UNANSWERED, v2.RateLimitError, v2.ServiceUnavailableError, v2.InternalServerError)
_ACCOUNT_REFUSED = (v2.AuthenticationError, v2.ForbiddenError, v2.OrgSuspendedError, v2.ProjectBudgetExceededError)
_PAYMENT_REQUIRED = 402
_CONNECTIONS = 4096
"""Each workspace holds one for its stream, and the SDK's default is 100."""
_PAUSES = (0.5, 1.0, 2.0)
_CLOSING_SECONDS = 5.0


def closed_error() -> AttemptError:
    return not_started("the daytona back end was closed")


class Service:
    """Raises `AttemptError` unless the service answers and takes the key."""

    def __init__(self) -> None:
        self.url = os.environ.get("DAYTONA_V2_API_URL", "").strip() or DEFAULT_V2_API_URL
        ours = {name: value for name, value in os.environ.items() if name.startswith("DAYTONA_")}
        self.account = key(self.url, *map(ours.get, ("DAYTONA_API_KEY", "DAYTONA_PROJECT_ID")))
        self._secrets = Secrets(map(ours.get, ("DAYTONA_API_KEY", "DAYTONA_JWT_TOKEN")), urls=[self.url])
        self._calls: set[concurrent.futures.Future[Any]] = set()
        self._lock, self._closing = threading.Lock(), threading.Lock()
        self.interrupted = False
        events = v2.SandboxEventsConfig(enabled=False)
        with self.doing("connect", fatal=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DAYTONA_API_URL")  # The variable that counts is set too.
            self._root = AsyncDaytona(
                DaytonaConfig(connection_pool_maxsize=_CONNECTIONS, otel_enabled=False, events=events)
            )
            self.client = self._root.v2
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="termbench-daytona", daemon=True).start()
        try:
            with self.doing("connect", fatal=True):
                self.call(self.ping())
        except BaseException:
            self.close()
            raise

    async def ping(self, pauses: tuple[float, ...] = _PAUSES) -> None:
        """Ask for an image that is not there, which any key that can run a workspace may do."""
        for pause in (*pauses, None):
            try:
                with contextlib.suppress(v2.NotFoundError, v2.RateLimitError):
                    await self.client.images.get("termbench-check")
                return
            except TRANSIENT:
                if pause is None:
                    raise
                await asyncio.sleep(pause)

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop)
        except RuntimeError:
            work.close()
            raise closed_error() from None

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the result, or until `interrupt`."""
        with self._lock:
            if self.interrupted:
                work.close()
                raise closed_error()
            self._calls.add(future := self.submit(work))
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise closed_error() from None
        finally:
            future.cancel()
            with self._lock:
                self._calls.discard(future)

    def interrupt(self) -> None:
        with self._lock:
            self.interrupted = True
            for future in self._calls:
                future.cancel()

    def close(self) -> None:
        if self._closing.acquire(blocking=False):
            with contextlib.suppress(TimeoutError, DaytonaError):
                self.submit(self._end_work()).result(_CLOSING_SECONDS)
            self.loop.call_soon_threadsafe(self.loop.stop)

    def words(self, error: BaseException) -> str:
        return self._secrets.hide(str(error) or type(error).__name__)

    @contextlib.contextmanager
    def doing(self, what: str, stop_reason: str = Stop.WORKSPACE_FAILED, *, fatal: bool = False) -> Iterator[None]:
        """Turn the SDK's errors into ours. One that concerns the whole account stops the run."""
        try:
            yield
        except DaytonaError as error:
            refused = isinstance(error, _ACCOUNT_REFUSED) or error.status_code == _PAYMENT_REQUIRED
            remedy = ". Check DAYTONA_API_KEY" if isinstance(error, v2.AuthenticationError) else ""
            message = f"Daytona at {self._secrets.hide(self.url)}: cannot {what}: {self.words(error)}{remedy}"
            raise AttemptError(stop_reason, message, fatal=fatal or refused) from None

    async def _end_work(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._root.close()

    def _serve(self) -> None:
        with contextlib.closing(self.loop):
            self.loop.run_forever()
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
