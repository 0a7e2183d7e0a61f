"""A scripted stand-in for a model, which answers each scenario of the shipped pack with its reference solution."""

import yaml

from pytest_termbench.agents.scripted_server import Reply, Request, bash, solution
from pytest_termbench.scoring.schema import PLACEHOLDER
from pytest_termbench.support.places import shipped


class ReferenceModel:
    def __init__(self, calls: int | None = None) -> None:
        """With `calls`, every multi-round answer makes exactly that many."""
        self.replies: dict[str, list[Reply]] = {}
        self._prompts: dict[str, list[str]] = {}
        for path in sorted((shipped("scenarios") / "cli40").glob("cli-*.yaml")):
            scenario = yaml.safe_load(path.read_text())
            self._prompts[scenario["id"]] = [part.strip() for part in PLACEHOLDER.split(scenario["prompt"])[::2]]
            self.replies[scenario["id"]] = _replies(scenario["mode"], scenario["reference"], calls)

    def __call__(self, request: Request) -> Reply:
        prompt = request.prompt
        (name,) = (name for name, parts in self._prompts.items() if all(part in prompt for part in parts))
        return self.replies[name][request.turn]


def _replies(mode: str, reference: str | list[str] | dict[str, str], calls: int | None) -> list[Reply]:
    verdict = reference.get("verdict") if isinstance(reference, dict) else None
    written = reference.get("commands", []) if isinstance(reference, dict) else reference
    commands = [written] if isinstance(written, str) else written
    if mode == "oneshot":
        return [solution("\n".join(commands), verdict)]
    if calls:
        commands = ["ls"] * (calls - len(commands)) + commands
        commands = [*commands[: calls - 1], "\n".join(commands[calls - 1 :])]
    return [*map(bash, commands), solution(verdict=verdict)]
