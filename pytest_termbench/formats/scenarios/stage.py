"""One attempt at a scenario: its workspace, seeded, and the messages that the agent is sent."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pytest_termbench.agents.dialog import UserAnswer
from pytest_termbench.agents.protocol import Agent, Assignment, Solution
from pytest_termbench.agents.scripted import ScriptedAgent
from pytest_termbench.formats.scenarios.conversation import UserMessage, converse, filled_checks
from pytest_termbench.formats.scenarios.pack import Pack
from pytest_termbench.formats.scenarios.schema import ScenarioFile, ScenarioLimits
from pytest_termbench.formats.scenarios.seeding import seed, set_up_followup
from pytest_termbench.formats.scenarios.services import Services
from pytest_termbench.scoring.placeholders import fill, fill_text
from pytest_termbench.scoring.rubric import Rubric
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.services import start_workspace
from pytest_termbench.workspace.spec import MIB, DebianRoot, Disk, Limits, NamedImage, WorkspaceSpec

_COMMAND_TIMEOUT = {"oneshot": 60.0, "multiround": 30.0}
_SETUP_TIMEOUT = 120.0


class ScenarioStage(NamedTuple):
    workspace: Workspace
    run: Callable[[], Evidence]


@contextmanager
def open_stage(
    file: ScenarioFile, pack: Pack, files: Tree, rubric: Rubric, trial: Trial, agent: Agent, backend: Backend
) -> Iterator[ScenarioStage]:
    """Start a workspace, and seed it with `files` and the trial's fault."""
    conditions, limits = trial.settings.conditions, file.limits.over(pack.file.limits)
    spec = _spec(file, pack, limits, conditions.image)
    with closing(start_workspace(backend, agent.equip(spec))) as workspace:
        timeout = conditions.scale(limits.setup_timeout or _SETUP_TIMEOUT)
        services = Services(workspace, conditions)
        expected = seed(
            workspace,
            files,
            file.setup,
            pack.library,
            trial.seed,
            timeout,
            trial.fault,
            start_services=partial(services.start, file.services),
            after_start=file.after_start,
        )
        set_up = partial(set_up_followup, workspace, library=pack.library, number=trial.seed, timeout=timeout)
        messages = _messages(file, _assignment(file, pack, limits, trial, expected), trial.fault, expected, set_up)
        if isinstance(agent, ScriptedAgent):
            agent = ScriptedAgent(agent.context, _filled(agent.solution, expected))

        def run() -> Evidence:
            last = rubric.filled(expected).checks() if file.services or file.user == "root" else []
            evidence = converse(
                workspace,
                services.around(agent, [*last, *(check for message in messages for check in message.checks)]),
                messages,
                rubric,
                expected=expected,
                conditions=conditions,
                keep_services=file.keep_services or bool(file.services),
            )
            return replace(services.add_to(evidence), fault=trial.fault)

        yield ScenarioStage(workspace, run)


def _spec(file: ScenarioFile, pack: Pack, own: ScenarioLimits, chosen_image: str | None) -> WorkspaceSpec:
    usual = Limits()
    limits = Limits(
        processes=own.processes or usual.processes,
        memory=own.memory_mb * MIB if own.memory_mb else usual.memory,
        disk=own.disk_mb * MIB if own.disk_mb else usual.disk,
    )
    image = chosen_image or pack.file.image
    packages = tuple(sorted(set(pack.file.packages)))
    return WorkspaceSpec(
        image=NamedImage(image) if image else DebianRoot(packages),
        limits=limits,
        as_root=file.user == "root",
        disks=tuple(Disk(path, disk.size_mb * MIB, disk.files) for path, disk in file.disks.items()),
        services=bool(file.services),
    )


def _assignment(file: ScenarioFile, pack: Pack, limits: ScenarioLimits, trial: Trial, expected: Tree) -> Assignment:
    conditions = trial.settings.conditions
    timeout = limits.command_timeout or _COMMAND_TIMEOUT[file.mode]
    return Assignment(
        key=trial.key,
        prompt=fill_text(file.prompt, expected),
        mode=file.mode,
        max_steps=conditions.max_steps or limits.max_steps or Assignment.max_steps,
        command_timeout=conditions.scale(timeout, "agent"),
        max_command_timeout=conditions.scale(max(timeout, Assignment.max_command_timeout), "agent"),
        time_limit=conditions.scale(limits.agent_timeout, "agent") if limits.agent_timeout else None,
        sampling=pack.info.sampling,
        self_check=fill_text(file.self_check, expected) if file.self_check else None,
        may_ask=file.may_ask,
        has_followups=bool(file.followups),
    )


def _messages(
    file: ScenarioFile, terms: Assignment, fault: str | None, expected: Tree, set_up: Callable[[str], str | None]
) -> list[UserMessage]:
    """Return the prompt and the follow-ups, with their placeholders filled."""
    messages = []
    for followup, reference in zip([None, *file.followups], file.references(fault), strict=True):
        prompt = fill_text(followup.prompt, expected) if followup else terms.prompt
        answers = [fill(each, expected) for holder in (followup, file) if holder for each in holder.answers or ()]
        checks = followup or file.after_prompt
        setup = followup and followup.setup
        messages.append(
            UserMessage(
                replace(terms, prompt=prompt, reference=reference and _filled(reference, expected)),
                [UserAnswer(each.when, each.say) for each in answers],
                filled_checks(checks, expected) if checks else [],
                partial(set_up, fill_text(setup, expected)) if setup else None,
            )
        )
    return messages


def _filled(solution: Solution, expected: Tree) -> Solution:
    return replace(
        solution,
        commands=tuple(fill_text(command, expected) for command in solution.commands),
        message=fill_text(solution.message, expected),
        then=solution.then and _filled(solution.then, expected),
        followups=tuple(each and _filled(each, expected) for each in solution.followups),
    )
