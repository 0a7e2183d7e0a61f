"""Limits of time and size, proxies and pauses, against raw sockets."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, solution, text
from pytest_termbench.values.errors import AttemptError, InputError
from tests.support.model_agent import StandInWorkspace, assign, at_once, drive, make_agent

OK = b"HTTP/1.1 200 OK\r\n\r\n"
BUSY = b"HTTP/1.1 503 Busy\r\ncontent-length: 300000000\r\n\r\n"
DONE = OK + json.dumps(solution().body).encode()
WORD = b'data: {"choices": [{"delta": {"content": "la"}}]}\n\n'


@contextmanager
def serving(*answers, host="127.0.0.1"):
    """Give each connection in turn to a function that yields bytes; the last serves the rest. Also count the bytes."""
    sent = []

    def answer(connection, write):
        with suppress(OSError), connection, connection.makefile("rb") as request:
            head = list(iter(request.readline, b"\r\n"))
            request.read(next(int(line[15:]) for line in head if line.lower().startswith(b"content-length:")))
            for data in write():
                connection.sendall(data)
                sent.append(len(data))

    def serve():
        waiting = iter(answers)
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=answer, args=(listener.accept()[0], next(waiting, answers[-1])), daemon=True
                ).start()

    with socket.create_server((host, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://{host}:{listener.getsockname()[1]}/v1", sent
        listener.shutdown(socket.SHUT_RDWR)


def endless(head, piece, pause=0.0):
    def write():
        yield head
        while True:
            yield piece
            time.sleep(pause)

    return write


def done():
    return [DONE]


def work(url, agent=None, **assignment):
    with make_agent(url, **agent or {}) as model:
        return model.work(assign(**assignment), StandInWorkspace())


@pytest.mark.heavy
@pytest.mark.parametrize(
    "first",
    [
        lambda: [BUSY, b'{"error": {"mess'],
        endless(BUSY, b" ", 0.05),
        endless(BUSY, b"x" * 65536),
        endless(OK, b"x" * 65536),
    ],
    ids=["error-cut-off", "error-drips", "error-is-huge", "reply-is-huge"],
)
def test_a_body_that_is_cut_off_drips_or_is_huge_is_given_up_and_the_request_sent_again(first):
    with serving(first, done) as (url, sent):
        attempt = work(url)
    assert (attempt.stop_reason, attempt.details["retries"]) == ("finished", 1)
    assert sum(sent) < 64 * 2**20


def test_keeping_the_line_open_is_no_answer_and_cannot_outlast_the_limit():
    pieces = [
        b" ",
        b": waiting\n\n",
        b'data: {"type": "ping"}\n\n',
        b'data: {"type": "response.in_progress"}\n\n',
        b'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n',
    ]

    def stop_reason(piece):
        trickle = endless(OK, piece, 0.02)
        with serving(trickle, done, trickle) as (url, _), pytest.raises(AttemptError) as raised:
            work(url, {"request_scale": 1 / 600}, time_limit=0.1)
        return raised.value.stop_reason

    assert at_once(stop_reason, pieces) == ["request_timeout"] * len(pieces)


def test_a_model_that_is_still_streaming_when_its_time_is_up_has_failed():
    with serving(endless(OK, WORD, 0.02)) as (url, _):
        assert work(url, {"wait_scale": 1}, time_limit=0.3).stop_reason == "agent_timeout"


def test_a_stream_that_stalls_is_sent_again_and_costs_the_model_no_time():
    with serving(endless(OK + WORD, b"", 0.05), done) as (url, _):
        attempt = work(url, time_limit=2)
    assert (attempt.stop_reason, attempt.details["retries"]) == ("finished", 1)


@pytest.mark.parametrize("unit", ["<think>", "</think>", "```bash\n", "<tool_call>{", '<solution verdict="run">', "`"])
def test_two_megabytes_of_one_tag_can_be_read(unit):
    """Reading them in quadratic time would take minutes."""
    run = drive([text(unit * (2_000_000 // len(unit)), finish_reason="length"), solution()], agent={"api": "text"})
    assert run.ended == ("finished", "done")


@pytest.fixture
def proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch.setenv


def test_the_hosts_proxy_is_used(proxies):
    with ScriptedServer([solution()]) as proxy:
        proxies("http_proxy", f"http://user:word@127.0.0.1:{proxy.port}")
        work("http://127.0.0.2:9")
    (request,) = proxy.requests
    assert request.path == "http://127.0.0.2:9/v1/chat/completions"
    assert request.headers["proxy-authorization"] == "Basic dXNlcjp3b3Jk"


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_a_proxy_that_the_endpoint_does_not_need_is_no_obstacle(proxies, scheme):
    proxies("ALL_PROXY", f"{scheme}://127.0.0.1:9")
    proxies("NO_PROXY", "127.0.0.2")
    with serving(done, host="127.0.0.2") as (url, _):
        assert work(url).stop_reason == "finished"


def test_a_proxy_that_cannot_be_used_is_named(proxies):
    proxies("ALL_PROXY", "socks4://127.0.0.1:9")
    with pytest.raises(InputError, match="NO_PROXY"):
        make_agent("http://127.0.0.2:9")


@pytest.mark.heavy
def test_a_pause_of_the_process_uses_up_neither_the_agents_time_nor_a_requests():
    code = (
        "import sys; from tests.providers.test_transport import work; "
        "done = work(sys.argv[1], {'request_scale': 4 / 900}, time_limit=4); print(done.stop_reason, done.adjustments)"
    )

    def pause():
        child.send_signal(signal.SIGSTOP)
        time.sleep(6)
        child.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        yield DONE

    with serving(pause) as (url, _):
        root = Path(__file__).parents[2]
        child = subprocess.Popen([sys.executable, "-c", code, url], cwd=root, stdout=subprocess.PIPE, text=True)
        assert child.communicate(timeout=120)[0] == "finished ()\n"
