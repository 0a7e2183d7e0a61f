"""Terminal-Bench task folders made from a few strings, and attempts at them."""

from dataclasses import dataclass

from pytest_termbench.agents.protocol import AgentContext, Solution
from pytest_termbench.agents.scripted import ReferenceAgent, ScriptedAgent
from pytest_termbench.formats.discovery import find_tasks
from pytest_termbench.formats.terminal_bench.grading import RewardEvidence
from pytest_termbench.values.score import Score
from pytest_termbench.values.settings import Settings, Variant
from pytest_termbench.values.trial import Trial

IMAGE = "termbench/debian:1"
WORK = "echo 42 > /app/answer"
IS_DONE = '[ "$(cat /app/answer)" = 42 ]'
PYTEST_FILE = "from pathlib import Path\n\ndef test_answer():\n    assert Path('/app/answer').read_text() == '42\\n'\n"


def verifier(check=IS_DONE, before=""):
    """A test.sh of the shape that most real ones have."""
    reward = "/logs/verifier/reward.txt"
    return (
        f"#!/bin/bash\n{before}\n{check}\nif [ $? -eq 0 ]; then\n  echo 1 > {reward}\nelse\n  echo 0 > {reward}\nfi\n"
    )


def write_task(parent, toml="", files=None, *, environment="", name="task"):
    """`files` replace the usual ones, or with None remove them. `environment` is more keys for that table."""
    files = files or {}
    image = "" if "environment/Dockerfile" in files else f'docker_image = "{IMAGE}"\nworkdir = "/app"\n'
    usual = {
        "task.toml": f'{toml}\n[environment]\n{image}network_mode = "no-network"\n{environment}\n',
        "instruction.md": "Write 42 to /app/answer.\n",
        "tests/test.sh": verifier(),
        "solution/solve.sh": f"#!/bin/bash\n{WORK}\n",
    }
    return write_files(parent / "dataset" / name, usual | files)


def rewarding(reward):
    return f"echo {reward} > /logs/verifier/reward.txt"


def write_steps(parent, toml="", files=None, *, one="", two="", name="task"):
    """A task with two steps, which write 1 to `one` and 2 to `two`. Those arguments are more keys for the steps."""
    usual = dict.fromkeys(["instruction.md", "tests/test.sh", "solution/solve.sh"])
    for number, step in enumerate(["one", "two"], 1):
        usual[f"steps/{step}/instruction.md"] = f"Write {number} to /app/{step}.\n"
        usual[f"steps/{step}/tests/test.sh"] = verifier(f"grep -qx {number} /app/{step}")
        usual[f"steps/{step}/solution/solve.sh"] = f"#!/bin/bash\necho {number} > /app/{step}\n"
    steps = f"[[steps]]\nname = 'one'\n{one}\n[[steps]]\nname = 'two'\n{two}"
    return write_task(parent, toml, usual | (files or {}), environment=steps, name=name)


def write_files(folder, files):
    for relative, content in files.items():
        if content is not None:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def load(folder):
    (task,) = find_tasks([folder])
    return task


@dataclass
class Outcome:
    score: Score
    evidence: RewardEvidence

    @property
    def stop_reason(self):
        return self.evidence.attempt.stop_reason

    @property
    def findings(self):
        return "\n".join(finding.message for finding in self.evidence.findings)

    @property
    def said(self):
        return "".join(call.stdout + call.stderr for call in self.evidence.attempt.calls)

    def __repr__(self):
        return f"{self.score!r}\nagent: {self.said}\nlogs: {self.evidence.logs}"


def attempt(folder, backend, *commands, then=(), **settings):
    """Play `commands`, and `then` in a second step; or with none, the reference solution."""
    task = load(folder)
    context = AgentContext(Variant(name="scripted"), Settings(**settings))
    solution = Solution(commands, followups=(Solution(tuple(then)),))
    agent = ScriptedAgent(context, solution) if commands else ReferenceAgent(context)
    with task.stage(Trial(task.scenario, context.variant, 1, context.settings), agent, backend) as stage:
        evidence = stage.run()
    return Outcome(task.grade(evidence), evidence)
