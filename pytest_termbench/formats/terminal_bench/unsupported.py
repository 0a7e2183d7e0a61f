"""What can be told of a task, before it starts, that may keep it from running."""

from pathlib import Path

from pytest_termbench.formats.terminal_bench.compose import compose_needs, compose_problems
from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.formats.terminal_bench.variables import HostVariables
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Settings


def unsupported(definition: Definition) -> list[str]:
    """Return each reason why the task can be run on no machine."""
    environments = [definition.config.environment, *(step.verifier.environment for step in definition.steps)]
    reasons = []
    for environment in filter(None, environments):
        reasons += ["TPUs ([environment.tpu])"] if environment.tpu else []
        reasons += ['Windows containers (os = "windows")'] if environment.os == "windows" else []
    reasons += [problem for file in _compose_files(definition) for problem in compose_problems(file)]
    return list(dict.fromkeys(reasons))


def needs(definition: Definition, settings: Settings) -> list[str]:
    """Return what the task asks of the machine, or of options that were not given."""
    environment, variables = definition.config.environment, HostVariables(settings.allow_env)
    found = [f"needs an engine with GPUs (gpus = {environment.gpus})"] if environment.gpus else []
    kinds = {kind for file in _compose_files(definition) for kind in compose_needs(file)} - {*settings.allow_compose}
    found += [f"its Compose file needs --bench-allow-compose={','.join(sorted(kinds))}"] if kinds else []
    tables = [("environment.env", environment.env), *(("verifier.env", step.verifier.env) for step in definition.steps)]
    for table, templates in tables:
        for name, template in templates.items():
            try:
                variables.fill(table, {name: template})
            except AttemptError as error:
                found.append(str(error))
    return list(dict.fromkeys(found))


def _compose_files(definition: Definition) -> list[Path]:
    sources = filter(None, [definition.source, *(step.verifier_source for step in definition.steps)])
    return list(dict.fromkeys(filter(None, map(definition.compose_file, sources))))
