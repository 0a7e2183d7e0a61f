"""Pilot, which drives Claude Code and reruns it when a quality gate fails."""

import json
from functools import cached_property
from glob import escape
from pathlib import Path
from shlex import quote
from typing import Any

from pydantic import JsonValue

from pytest_termbench.agents.programs.claude_code import ClaudeCodeAgent, mcp_flags
from pytest_termbench.agents.programs.claude_events import ClaudeEvents
from pytest_termbench.agents.programs.launch import (
    LONGEST_WAIT,
    STEP_SECONDS,
    Launch,
    ProgramEnding,
    ProgramSetup,
    run_setup_step,
)
from pytest_termbench.agents.programs.options import host_file, require_linux_program, sha256
from pytest_termbench.agents.programs.pilot_install import BIN, OPTION, PILOT, RESTORE, pilot_layers, try_binary
from pytest_termbench.agents.programs.pilot_settings import seconds_in
from pytest_termbench.providers.json_data import parse_json
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.spec import Layer

_LONGEST_INSTRUCTION = 100_000  # Pilot adds to it and passes it on as one argument, which Linux caps at 128 KiB.
# A rerun sees only the first 2,000 bytes of a gate's output, so the failures must come early.
_PYTEST = (
    "python3 -c 'import pytest' 2>/dev/null && python=python3 || python=/usr/bin/python3; "
    "$python -m pytest -q --tb=short -p no:cacheprovider {tests}"
)

_GATE = """\
{restore}
export PYTHONDONTWRITEBYTECODE=1
timeout -k 5 {seconds} bash -c {command}
status=$?
[ $status != 124 ] || echo "The check did not end within {seconds} s."
exit $status
"""
# With hooks on, Pilot writes .claude/settings.json in the project. What was there is put back afterwards.
_BEFORE = """\
git init -q --bare {scratch}/git && git --git-dir={scratch}/git config core.bare false
[ ! -f .claude/settings.json ] || cp -p .claude/settings.json {scratch}/settings.json
for path in .git .claude; do [ -e $path ] || echo $path; done | tee {scratch}/absent
mkdir -p {home}/.pilot && cat > {home}/.pilot/config.yaml
"""
_AFTER = """\
if [ -f {scratch}/settings.json ]; then cp -p {scratch}/settings.json .claude/settings.json
elif [ -f {scratch}/absent ]; then rm -f .claude/settings.json; grep -qx .claude {scratch}/absent && rmdir .claude
fi 2>/dev/null
"""


class PilotAgent(ClaudeCodeAgent):
    can_resume = False

    @cached_property
    def binary(self) -> Path:
        if not self.context.variant.pilot_binary:
            raise InputError(f"the pilot agent needs {OPTION}=PATH, a Linux build of Pilot v2.99.4 or later")
        path = host_file(self.context.variant.pilot_binary, OPTION)
        require_linux_program(path, self.options.architecture, OPTION)
        return path

    @property
    def other_models(self) -> tuple[str, ...]:
        settings = self.options.pilot
        return tuple(escape(part.model) for part in (settings.effort_classifier, settings.intent_judge) if part.model)

    def layers(self) -> list[Layer]:
        open_book = self.context.settings.conditions.open_book
        return [*super().layers(), *pilot_layers(self.binary, open_book=open_book)]

    def facts(self) -> dict[str, JsonValue]:
        return {
            "pilot_version": try_binary(self.binary, self.context),
            "pilot_sha256": sha256(self.binary),
            "pilot_settings": self.options.pilot.model_dump(mode="json"),
            "gate_command": self.options.gate_command,
            **super().facts(),
        }

    def launch(self, setup: ProgramSetup) -> Launch:
        scratch, home, project = quote(setup.scratch), quote(setup.own_home), quote(setup.workspace.workdir)
        config = self.options.pilot.config(
            model=self.model,
            base_url=setup.model_environment["ANTHROPIC_BASE_URL"],
            seconds=setup.seconds + LONGEST_WAIT,  # Our clock, which can pause, ends the attempt.
            gates=self._install_gates(setup),
            claude_args=[*self.limit_flags, *mcp_flags(setup)],
        )
        absent = run_setup_step(
            setup.workspace, _BEFORE.format(scratch=scratch, home=home), json.dumps(config, indent=2)
        )
        instruction = "$(cat)"
        if len(setup.prompt.encode(errors="replace")) > _LONGEST_INSTRUCTION:
            run_setup_step(setup.workspace, f"cat > {scratch}/task.md", setup.prompt)
            instruction = f"Read all of $(echo {scratch})/task.md, and do the task that it describes."
        # Without [no-plan], a task with numbered parts starts a planner that may file issues.
        command = (
            f"PATH={BIN}:$PATH TERMBENCH_HOME=$HOME HOME={home} GIT_DIR={scratch}/git GIT_WORK_TREE={project} "
            f"exec {PILOT} task --local "
            f'--project {project} --verbose --result-json {scratch}/result.json -- "{instruction}\n\n[no-plan]"'
        )
        return Launch(command, self.environment(setup), tuple(absent.split()))

    def read_ending(self, setup: ProgramSetup, result: CommandResult, events: ClaudeEvents) -> ProgramEnding:
        scratch = quote(setup.scratch)
        restore = _AFTER.format(scratch=scratch) if self.options.pilot.hooks.enabled else ""
        text = setup.workspace.run(f"{restore}head -c 1000000 {scratch}/result.json", timeout=STEP_SECONDS).stdout
        report = parse_json(text)
        report = report if isinstance(report, dict) else {}
        stop, retries = _stop(report, result, events), self._gate_retries(report, events)
        details: dict[str, JsonValue] = {
            "gate_retries": retries,
            "gates_passed": False if stop is Stop.GATES_FAILED else _gates_passed(report),
            "claude_runs": events.runs,
        }
        # A self-review speaks after the run that did the work.
        answer = events.answers[: retries + 1][-1] if events.answers else str(report.get("Output") or "")
        return ProgramEnding(stop, answer, details, {"pilot result": text.decode(errors="replace")})

    def _install_gates(self, setup: ProgramSetup) -> dict[str, str]:
        """Put each gate in a script, as Pilot expands every `$` in its configuration."""
        quality, tests = self.options.pilot.quality, self.open_tests(setup.workspace)
        checks = {
            "self-check": setup.assignment.self_check,
            "user": self.options.gate_command,
            "tests": tests and _PYTEST.format(tests=tests),
        }
        gates = {}
        for name, check in checks.items():
            if check and quality.enabled:
                script = quote(f"{setup.scratch}/gate-{name}.sh")
                text = _GATE.format(restore=RESTORE, seconds=seconds_in(quality.timeout), command=quote(check))
                run_setup_step(setup.workspace, f"cat > {script}", text)
                gates[name] = f"bash {script}"
        return gates

    def _gate_retries(self, report: dict[str, Any], events: ClaudeEvents) -> int:
        match report:
            case {"QualityGates": {"TotalRetries": int(retries)}}:
                return max(retries, 0)
        # The file leaves gates out unless they passed, and only then does a self-review add a run.
        return min(max(events.runs - 1, 0), self.options.pilot.quality.max_retries)


def _stop(report: dict[str, Any], result: CommandResult, events: ClaudeEvents) -> Stop:
    """Read the stop reason. Pilot exits 0 whatever happened, and calls any killed Claude Code `oom_killed`."""
    error = str(report.get("Error") or "")
    if error.startswith("quality gates failed"):
        return Stop.GATES_FAILED
    if error.startswith("task timed out"):
        return Stop.AGENT_TIMEOUT
    if error.startswith("oom_killed") and b"Heartbeat timeout" in result.stdout + result.stderr:
        return Stop.AGENT_STALLED
    if not events.seen:
        return Stop.FINISHED if report.get("Success") else Stop.AGENT_SETUP_FAILED
    return Stop.AGENT_CRASHED if error and events.stop is Stop.FINISHED else events.stop


def _gates_passed(report: dict[str, Any]) -> bool | None:
    """Return None where no real gate ran. `AllPassed` is not used, as it stays true when a gate times out."""
    match report:
        case {"QualityGates": {"Gates": list(gates)}}:
            passed = [gate.get("Passed") for gate in gates if isinstance(gate, dict) and gate.get("Name") != "none"]
            return all(passed) if passed else None
    return None
