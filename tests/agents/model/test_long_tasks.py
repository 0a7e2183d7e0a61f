import json
import socket
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from pytest_termbench.agents.model import conversation, endpoint
from pytest_termbench.agents.model.address import Address
from pytest_termbench.agents.model.client import Client
from pytest_termbench.agents.scripted_server import bash, error, text
from pytest_termbench.values.evidence import CommandResult
from tests.support.model_agent import PROMPT, StandInCoordinator, StandInWorkspace, drive

LONG = {"time_limit": 3600, "max_steps": 500, "max_command_timeout": 3600, "needs_verdict": False}


@pytest.fixture
def clock(monkeypatch):
    """A stand-in for the agent's clock, which moves only when told to."""
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in (conversation, endpoint):
        monkeypatch.setattr(module, "time", clock)
    return clock


def printing(characters):
    return StandInWorkspace(lambda command, _: CommandResult(0, f"{command}:{'x' * characters}:end".encode()))


class SmallWindow:
    """A model that makes `calls` calls, on a server that counts tokens and is strict about its history."""

    def __init__(self, tokens, calls, *, names_size=True, characters_per_token=4):
        self.tokens, self.calls, self.names_size, self.ratio = tokens, calls, names_size, characters_per_token
        self.made = self.overflows = 0

    def __call__(self, request):
        called = [call["id"] for message in request.messages for call in message.get("tool_calls", [])]
        assert called == [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]
        assert request.prompt == PROMPT
        used = int(len(json.dumps(request.messages)) / self.ratio)
        if used > self.tokens:
            self.overflows += 1
            words = f"maximum context length is {self.tokens} tokens" if self.names_size else "too long"
            return error(400, words, code="context_length_exceeded")
        self.made += 1
        return (
            bash(f"step {self.made}", tokens=(used, 9)) if self.made <= self.calls else text("Done.", tokens=(used, 2))
        )


def test_the_model_is_told_its_time_and_commands_are_cut_to_what_is_left(clock):
    def script(request):
        clock.sleep(100)
        return bash("make", timeout_seconds=2000)

    def respond(command, timeout):
        clock.sleep(timeout)
        return CommandResult(None, timed_out=True)

    run = drive(script, workspace=StandInWorkspace(respond), **LONG)
    assert "3600 seconds" in run.history[0]["content"]
    assert run.results[0]["seconds_left"] == 1500
    assert run.workspace.timeouts == [2000, 1400]
    assert (run.ended, run.error) == (("agent_timeout", None), None)


def test_queueing_back_off_and_failed_requests_are_off_the_clock(clock):
    class Queueing(StandInCoordinator):
        def before_slot(self):
            clock.sleep(5000)

    replies = iter([error(429, headers={"Retry-After": "50"}), bash("a"), "Done."])

    def script(request):
        clock.sleep(10)
        return next(replies)

    run = drive(script, coordinator=Queueing(), agent={"wait_scale": 1}, **LONG)
    assert (run.ended, run.results[0]["seconds_left"]) == (("finished", "done"), 3590)
    assert [step.seconds for step in run.attempt.steps if step.source == "agent"] == [10, 10]


def test_slow_failures_are_bounded_too(clock):
    def script(request):
        clock.sleep(200)
        return error(504)

    run = drive(script)
    assert (run.error.stop_reason, len(run.requests)) == ("server_error", 2)


def test_thinking_past_the_limit_is_the_models_failure_but_a_dead_server_is_not():
    limits = {**LONG, "time_limit": 0.2}
    slow = drive(lambda request: text("Done.").after(600), **limits)
    assert (slow.ended, slow.error) == (("agent_timeout", None), None)
    dead = drive(lambda request: text("").after(600) if "tools" in request.body else error(500), greet=False, **limits)
    assert dead.error.fatal


def test_steps_are_logged_as_they_happen():
    coordinator = StandInCoordinator()

    def respond(command, timeout):
        assert coordinator.logged[-1] == "$ make\n"
        return CommandResult(2, b"built\n")

    drive([bash("make"), "All done."], coordinator=coordinator, workspace=StandInWorkspace(respond), **LONG)
    log = "".join(coordinator.logged)
    assert "$ make\nbuilt\n[exit 2]\n" in log
    assert log.endswith("All done.\n--- stopped: finished\n")


def test_a_known_window_is_never_overflowed_and_the_trace_stays_whole():
    model = SmallWindow(4096, calls=150)
    run = drive(model, workspace=printing(1500), agent={"context_window": 4096}, **LONG)
    assert (run.ended, len(run.ran), model.overflows) == (("finished", "done"), 150, 0)
    assert run.results[-1]["stdout"] == f"step 150:{'x' * 1500}:end"
    assert "earliest steps were removed" in run.history[0]["content"]
    assert {call.stdout.count("x") for call in run.attempt.calls} == {1500}
    assert run.attempt.adjustments == ("the history was shortened to fit the context window",)


@pytest.mark.parametrize("names_size", [True, False])
@pytest.mark.parametrize("ratio", [4, 1.2])
def test_a_window_is_learnt_from_an_overflow(names_size, ratio):
    model = SmallWindow(8000, calls=40, names_size=names_size, characters_per_token=ratio)
    run = drive(model, workspace=printing(3000), **LONG)
    assert (run.ended, len(run.ran)) == (("finished", "done"), 40)
    assert 1 <= model.overflows <= 3


@pytest.mark.parametrize("names_size", [True, False])
def test_one_result_larger_than_the_window_keeps_its_head_and_tail(names_size):
    run = drive(SmallWindow(2000, calls=2, names_size=names_size), workspace=printing(60_000), **LONG)
    assert run.ended == ("finished", "done")
    assert run.results[-1]["stdout"].startswith("step 2:x")
    assert run.results[-1]["stdout"].endswith("x:end")


def test_old_results_are_shortened_before_any_step_is_forgotten():
    run = drive(SmallWindow(8000, calls=12), workspace=printing(4000), **LONG)
    assert len(run.results) == 12
    assert "shortened" in run.results[0]["stdout"]


def test_a_window_that_nothing_fits_ends_as_a_graded_overflow():
    overflow, replies = error(400, code="context_length_exceeded"), iter([bash("a")])
    run = drive(lambda request: next(replies, overflow), workspace=printing(9000), **LONG)
    assert (run.ended, run.error) == (("context_overflow", None), None)


def test_a_short_scenarios_history_is_never_shortened():
    run = drive(SmallWindow(2000, calls=9), workspace=printing(3000), agent={"context_window": 2000})
    assert (run.ended, run.attempt.adjustments) == (("context_overflow", None), ())


def test_a_reply_that_trickles_in_cannot_outlast_the_limit(trickling_server):
    client = Client(Address(trickling_server, None, "OPENAI_API_KEY"))
    assert client.complete({}, timeout=0.3).stop == "request_timeout"
    client.close()


@pytest.fixture
def trickling_server():
    """Sends spaces for ever, as routers do to keep a connection open."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                connection.sendall(b" ")
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
