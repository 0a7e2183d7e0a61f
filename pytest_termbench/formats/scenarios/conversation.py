"""Sending a scenario's messages in turn."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pytest_termbench.agents.dialog import UserAnswer
from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.formats.scenarios.evidence import Observer, probe
from pytest_termbench.formats.scenarios.schema import Checks
from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.placeholders import fill
from pytest_termbench.scoring.rubric import Rubric
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.tree import Entry, Tree
from pytest_termbench.workspace.protocol import Workspace


class UserMessage(NamedTuple):
    """The prompt or a follow-up, ready to be sent."""

    assignment: Assignment
    answers: Sequence[UserAnswer]
    checks: Sequence[Check]
    """Its own, those inside groups too."""
    setup: Callable[[], str | None] | None


def filled_checks(checks: Checks, expected: Tree) -> list[Check]:
    """Return all the checks, those inside groups too, with their placeholders replaced."""
    return [part for check in (*checks.correctness, *checks.discipline) for part in fill(check, expected).walk()]


def converse(
    workspace: Workspace,
    agent: Agent,
    messages: Sequence[UserMessage],
    rubric: Rubric,
    *,
    expected: Tree,
    conditions: Conditions,
    keep_services: bool,
) -> Evidence:
    """Send each message while the agent finishes them, stop it, and run the rubric's probes."""
    last = rubric.filled(expected).checks()
    every = [*last, *(check for message in messages for check in message.checks)]
    observer = Observer(workspace, agent, every, expected=expected, conditions=conditions, keep_services=keep_services)
    for check in (*last, *messages[0].checks):
        check.verify(observer.whole.before, expected)
    for check in (check for message in messages[1:] for check in message.checks):
        with suppress(_NotKnownYetError):
            check.verify(Tree(_NotKnownYet()), expected)

    for message in messages:
        if message.setup:
            observer.prepare(message.setup)
            if observer.whole.setup_failure or not observer.dialog.may_go_on:
                break
        observer.set_task(message.assignment, message.answers, [*last, *message.checks])
        if len(messages) > 1:
            observer.end_task(message.checks)
        if not observer.dialog.may_go_on:
            break
    return probe(workspace, observer.conclude(), rubric, conditions=conditions)


class _NotKnownYetError(Exception):
    pass


class _NotKnownYet(Mapping[str, Entry]):
    """The files as a follow-up will find them. A check can be verified only as far as it does not look at them."""

    def __getitem__(self, path: str) -> Entry:
        raise _NotKnownYetError

    def __iter__(self) -> Iterator[str]:
        raise _NotKnownYetError

    def __len__(self) -> int:
        raise _NotKnownYetError
