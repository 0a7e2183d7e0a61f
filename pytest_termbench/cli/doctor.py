"""`termbench doctor`."""

import itertools
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_termbench.cli.output import print_lines, say
from pytest_termbench.reporting.lines import Line, Tone, wrapped
from pytest_termbench.support.text import printable
from pytest_termbench.values.errors import InputError, TermbenchError

if TYPE_CHECKING:
    from pytest_termbench.values.settings import Variant
    from pytest_termbench.workspace.doctor import Diagnosis

_FINDINGS: dict[str, tuple[str, Tone]] = {"ok": ("ok", "good"), "spare": ("note", "warn"), "broken": ("FAIL", "bad")}
_OPTIONS = {
    "base_url": ("URL", "its endpoint; default: OPENAI_BASE_URL"),
    "key_env": ("NAME", "the variable that holds the key; default: OPENAI_API_KEY"),
    "api": ("NAME", "as in the run; default: auto"),
    "temperature": ("T", "as in the run"),
    "max_tokens": ("N", "as in the run"),
    "extra_body": ("JSON", "further fields for the request"),
}


def add_arguments(add: Callable[..., object]) -> None:
    add(*_flags("workspace"), metavar="NAME", help="try this back end in full, in place of this machine's own")
    add("--model", "--bench-model", metavar="NAME", help="also send this model one request, with the bash tool")
    add("--agent", "--bench-agent", metavar="NAME", action="append", help="check for this agent program; repeatable")
    for key, (metavar, words) in _OPTIONS.items():
        add(*_flags(key), metavar=metavar, help=words)
    add(*_flags("header"), metavar="NAME=VARIABLE", action="append", help="a request header; repeatable")
    add(*_flags("stream"), action="store_true", default=None, help="stream from the start")


def run(arguments: Namespace) -> int:
    """check the engine, the sandbox, the image, a back end and an endpoint"""
    from pytest_termbench.support.secrets import DAYTONA_VARIABLES
    from pytest_termbench.workspace.daytona.backend import is_set
    from pytest_termbench.workspace.doctor import Diagnosis
    from pytest_termbench.workspace.proof import prove

    keys = (*_OPTIONS, "agent", "header", "stream")
    given = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    if given and not arguments.model:
        raise InputError(f"{_flags(next(iter(given)))[0]} needs --model, as an endpoint is checked with a real request")
    endpoint = _try_endpoint(arguments.model, given) if arguments.model else []
    workspaces = prove(arguments.workspace, say) if arguments.workspace else _this_machine()
    status = 0
    for finding in itertools.chain(workspaces, (Diagnosis(*each) for each in endpoint)):
        label, tone = _FINDINGS["ok" if finding.ok else "broken" if finding.essential else "spare"]
        first, *rest = finding.detail.splitlines() or [""]
        print_lines(wrapped(f"{finding.subject}: {first}", tone, first=f"{label:<6}"))
        print_lines(Line(printable(f"      {line}")) for line in rest)
        status |= finding.essential and not finding.ok
    if not arguments.workspace and any(map(is_set, DAYTONA_VARIABLES)):
        say("Daytona was not contacted; add --workspace daytona to try your account.")
    if not arguments.model:
        say("No endpoint was checked; add --model NAME for that.")
    return status


def _this_machine() -> list["Diagnosis"]:
    from pytest_termbench.workspace.doctor import diagnose

    findings = diagnose(say)
    # One back end is enough, and the image is well only if one of them ran it.
    has_run = any(each.subject == "image" and each.ok for each in findings)
    spare = ("buildkit", "compose", *(("engine", "sandbox") if has_run else ()))
    return [replace(each, essential=each.subject not in spare) for each in findings]


def _flags(key: str) -> tuple[str, str]:
    name = key.replace("_", "-")
    return f"--{name}", f"--bench-{name}"


def _try_endpoint(model: str, options: Mapping[str, Any]) -> list[tuple[str, bool, str]]:
    """Make a run's preflight for each agent, and say how it went."""
    from pytest_termbench.running.option_values import build, interpret
    from pytest_termbench.running.variants import agent_fields
    from pytest_termbench.support.secrets import Secrets
    from pytest_termbench.values.settings import Settings, Variant

    findings = []
    fields = interpret({**options, "model": model}, Path.cwd())
    for agent in fields.pop("agent", ["model"]):
        variant = build(Variant, fields | agent_fields(agent), name=model)
        subject = "endpoint" if agent == "model" else f"endpoint for {variant.agent}"
        try:
            findings.append((subject, True, f"{model} answered, through {_preflight(variant)}"))
        except TermbenchError as error:
            findings.append((subject, False, Secrets.of(Settings(variants=(variant,))).hide(str(error))))
    return findings


def _preflight(variant: "Variant") -> str:
    """Return the way in which the model answered. No program is installed for this."""
    from pytest_termbench.agents.programs.base import ProgramAgent
    from pytest_termbench.agents.protocol import AgentContext
    from pytest_termbench.agents.registry import create_agent
    from pytest_termbench.providers.client import Method

    with closing(create_agent(AgentContext(variant))) as agent:
        if isinstance(agent, ProgramAgent) and agent.client:
            agent.check_endpoint(agent.client)
            return str(agent.client.method)
        if variant.agent != "model":
            raise InputError("only the bare model and agent programs can be checked here")
        facts = agent.check()
    return str(Method(str(facts["api"]), bool(facts["stream"])))
