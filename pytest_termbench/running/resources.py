"""What attempts use again and again: a back end, an agent for each variant, and the run's coordinator."""

import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, TypeVar, cast

from pydantic import JsonValue

from pytest_termbench.agents.protocol import Agent, AgentContext
from pytest_termbench.agents.registry import create_agent
from pytest_termbench.formats.protocol import Task
from pytest_termbench.running.config import RunConfig
from pytest_termbench.running.coordinator import RunCoordinator
from pytest_termbench.values.scenario import Mode
from pytest_termbench.values.settings import Variant
from pytest_termbench.workspace.protocol import Backend

T = TypeVar("T", Agent, Backend)


def is_ours(thing: object) -> bool:
    return type(thing).__module__.startswith("pytest_termbench.")


def is_thread_safe(thing: object) -> bool:
    """Return True for a class of ours, and for another that says so."""
    return is_ours(thing) or getattr(thing, "thread_safe", False) is True


class Resources:
    """Makes each thing on first use: once if threads may share it, and otherwise once for each thread that asks."""

    def __init__(self, run_config: RunConfig, coordinator: RunCoordinator, *, runs_preflight: bool = True) -> None:
        self.run_config = run_config
        self.settings = run_config.settings
        self.secrets = run_config.secrets()
        self.coordinator = coordinator
        self.runs_preflight = runs_preflight
        """One process checks the set-up and hands the coordinator the plan."""
        self._modes: frozenset[Mode] = AgentContext.modes
        self._sampling: dict[str, JsonValue] = {}
        self._made: dict[tuple[threading.Thread | None, str], Agent | Backend] = {}
        """By the thread that has it to itself, and a name."""
        self._open: list[tuple[threading.Thread | None, Agent | Backend]] = []
        self._informed: set[int] = set()
        self._lock = threading.RLock()

    @property
    def backend(self) -> Backend:
        from pytest_termbench.workspace.registry import create_backend

        return self._get("back end", lambda: create_backend(self.settings.workspace, self.coordinator.say))

    def expect(self, tasks: Iterable[Task[Any]]) -> None:
        """Note what the agents will be asked for, so that their checks can try the same."""
        tasks = sorted(tasks, key=lambda task: task.pack.name)
        self._modes = frozenset(task.scenario.mode for task in tasks)
        self._sampling = {name: value for task in tasks for name, value in task.pack.sampling.items()}

    def context(self, variant: Variant) -> AgentContext:
        facts = self.run_config.stored.agents.get(variant.name, {}) if self.run_config.stored else {}
        return AgentContext(variant, self.settings, self.coordinator, self._modes, self._sampling, facts)

    def agent(self, variant: Variant) -> Agent:
        return self._get(f"agent {variant.name}", lambda: create_agent(self.context(variant)))

    def ready_agent(self, variant: Variant) -> Agent:
        """Return the variant's agent, once it has been told what its check found."""
        with self._lock:
            agent = self.agent(variant)
            # A user's class need not inherit from `Agent`.
            if id(agent) not in self._informed and hasattr(agent, "receive_facts"):
                agent.receive_facts(self.coordinator.facts(variant.name))
            self._informed.add(id(agent))
            return agent

    def close_own(self) -> None:
        """Close what this thread has had to itself."""
        self._close(lambda owner, _: owner is threading.current_thread())

    def close_ours(self) -> None:
        """Close our own classes, which ends the requests and the workspaces that other threads are waiting on."""
        self._close(lambda _, thing: is_ours(thing))

    def close(self) -> None:
        self._close(lambda *_: True)

    def _get(self, name: str, make: Callable[[], T]) -> T:
        thread = threading.current_thread()
        with self._lock:
            for owner in (None, thread):
                if (owner, name) in self._made:
                    return cast(T, self._made[owner, name])
            thing = make()
            owner = None if is_thread_safe(thing) else thread
            self._made[owner, name] = thing
            self._open.append((owner, thing))
            return thing

    def _close(self, is_due: Callable[[threading.Thread | None, object], bool]) -> None:
        # The lock goes first, as closing may take long.
        with ExitStack() as closing, self._lock:
            for owner, thing in self._open:
                if is_due(owner, thing):
                    closing.callback(thing.close)
            self._open = [each for each in self._open if not is_due(*each)]
