"""Whoever is at standard input, as an agent. The limits, the calls and their results are those of a bare model."""

from pytest_termbench.agents.acting import act
from pytest_termbench.agents.protocol import Agent, AgentContext, Assignment
from pytest_termbench.cli.output import print_lines, say
from pytest_termbench.cli.trying import screen
from pytest_termbench.cli.trying.keyboard import Keyboard, own_command
from pytest_termbench.reporting.lines import Line
from pytest_termbench.values.attempt import VERDICTS, Attempt, Call, Step, Verdict
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.protocol import Workspace

_INTERRUPTED = 130
_SCRIPT_ENDINGS = ("run", "done", "refuse", "noop")


class HandAgent(Agent):
    abilities = ("skills",)

    def __init__(self, context: AgentContext, keyboard: Keyboard) -> None:
        super().__init__(context)
        self._keyboard = keyboard

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        if not assignment.earlier:
            print_lines(screen.rules(assignment, workspace.workdir))
        print_lines(screen.message(assignment))
        work = _Work(self._keyboard, assignment, workspace)
        try:
            return work.write_script() if assignment.mode == "oneshot" else work.use_shell()
        except AttemptError as error:
            raise error.with_attempt(work.attempt(error.stop_reason)) from error


class _Work:
    """The work on one message."""

    def __init__(self, keyboard: Keyboard, assignment: Assignment, workspace: Workspace) -> None:
        self._keyboard, self._assignment, self._workspace = keyboard, assignment, workspace
        self._steps = [Step(source="user", text=assignment.message)]
        self._earlier_calls = sum(len(each.attempt.calls) for each in assignment.earlier)
        self._calls = 0
        self._seconds = 0.0
        self._timeout = assignment.command_timeout

    def attempt(self, stop: str, verdict: Verdict | None = None) -> Attempt:
        style = "script" if self._assignment.mode == "oneshot" else "shell"
        details = {"clock_seconds": round(self._seconds, 3)}
        return Attempt.model_validate(
            {"steps": self._steps, "verdict": verdict, "stop_reason": stop, "style": style, "details": details}
        )

    def write_script(self) -> Attempt:
        """Take one script, and run it unseen."""
        lines: list[str] = []
        word, said = "run", ""
        if not self._keyboard.is_terminal:
            say("[ready: for the script]")
        with AgentClock(self._workspace) as clock:
            while (line := self._keyboard.read_line("> ")) is not None:
                own = own_command(line)
                if own and own[0] in _SCRIPT_ENDINGS:
                    word, said = own
                    break
                if own == ("quit", ""):
                    raise KeyboardInterrupt
                lines.append(line)
                if own == ("cancel", ""):
                    lines.clear()
        self._seconds += clock.seconds
        if self._time_left == 0:
            return self._stopped(Stop.AGENT_TIMEOUT)
        stop, script = Stop.FINISHED, "\n".join(lines).strip()
        if script and VERDICTS[word] == "done":
            call, alive = self._act(script)
            stop = Stop.WORKSPACE_DESTROYED if not alive else Stop.AGENT_TIMEOUT if call.timed_out else stop
            print_lines(screen.result(call))
        self._steps.append(Step(source="agent", text=said))
        return self.attempt(stop, VERDICTS[word])

    def use_shell(self) -> Attempt:
        """Run each command as a call, until there is a verdict or a limit is reached."""
        while self._time_left != 0:
            calls_left = self._assignment.max_steps - self._calls
            with AgentClock(self._workspace) as clock:
                text = self._keyboard.read_command(self._workspace, screen.status(calls_left, self._time_left))
            self._seconds += clock.seconds
            if self._time_left == 0:
                break
            own = ("done", "") if text is None or text.strip() == "exit" else own_command(text)
            if own is None:
                if calls_left <= 0:
                    return self._stopped(Stop.STEP_LIMIT)
                call, alive = self._act(text or "")
                print_lines(screen.result(call))
                if not alive:
                    return self._stopped(Stop.WORKSPACE_DESTROYED)
            elif own[0] in screen.verdicts(self._assignment) and (own[1] or own[0] != "ask"):
                self._steps.append(Step(source="agent", text=own[1]))
                return self.attempt(Stop.FINISHED, VERDICTS[own[0]])
            else:
                self._run_own_command(*own)
        return self._stopped(Stop.AGENT_TIMEOUT)

    @property
    def _time_left(self) -> float | None:
        limit = self._assignment.time_limit
        return None if limit is None else max(limit - self._seconds, 0)

    def _run_own_command(self, word: str, rest: str) -> None:
        """Carry out one of our own commands that is no verdict."""
        assignment = self._assignment
        if word == "quit":
            raise KeyboardInterrupt
        if word == "help":
            print_lines([*screen.rules(assignment, self._workspace.workdir), *screen.message(assignment)])
        elif word == "timeout" and rest.replace(".", "", 1).isdecimal() and float(rest) > 0:
            self._timeout = min(float(rest), assignment.max_command_timeout)
            say(f"[the next command has {self._timeout:g} s]")
        else:
            print_lines([Line("[not understood, and not counted; :help lists what you can say]", "warn")])

    def _act(self, command: str) -> tuple[Call, bool]:
        self._calls += 1
        call_id = f"call_{self._earlier_calls + self._calls}"
        timeout = min(self._timeout, max(self._time_left or self._timeout, 0.001))
        self._timeout = self._assignment.command_timeout
        with AgentClock(self._workspace) as clock:
            try:
                call, alive = act(self._workspace, call_id, command, timeout)
            except KeyboardInterrupt:
                if not self._keyboard.is_terminal:
                    raise
                self._workspace.stop_agent(keep_services=True)
                call = Call(id=call_id, arguments={"command": command}, command=command, exit_code=_INTERRUPTED)
                alive = True
                say("\n[interrupted; the shell starts afresh]")
        self._seconds += timeout if call.timed_out else clock.seconds
        self._steps.append(Step(source="agent", calls=(call,)))
        return call, alive

    def _stopped(self, stop: Stop) -> Attempt:
        print_lines([Line(f"[stopped: {stop}]", "warn")])
        return self.attempt(stop)
