"""What a task may ask for that we cannot give on any machine. It is refused by name, never run without."""

from pytest_termbench.formats.terminal_bench.compose import compose_problems
from pytest_termbench.formats.terminal_bench.definition import Definition


def unsupported(definition: Definition) -> list[str]:
    """Return each reason why the task cannot be run."""
    environments = [definition.config.environment, *(step.verifier.environment for step in definition.steps)]
    reasons = []
    for environment in filter(None, environments):
        reasons += ["TPUs ([environment.tpu])"] if environment.tpu else []
        reasons += ['Windows containers (os = "windows")'] if environment.os == "windows" else []
    sources = [definition.source, *(step.verifier_source for step in definition.steps)]
    for file in dict.fromkeys(map(definition.compose_file, filter(None, sources))):
        reasons += compose_problems(file) if file else []
    return list(dict.fromkeys(reasons))
