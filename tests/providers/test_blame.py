"""Whose fault a failed request is, found by repeating it and by trying others."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_termbench.agents.scripted_apis import render
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, drop, error, raw, solution, text
from pytest_termbench.values.errors import AttemptError
from tests.support.model_agent import METHODS, StandInWorkspace, assign, drive, make_agent

DONE = solution()
USAGE_LIMIT = error(400, "You have reached your specified API usage limits.", type="invalid_request_error")


def right(request):
    return (
        [bash("a"), bash("b"), DONE][request.turn] if request.prompt != "Reply with the single word OK." else text("OK")
    )


def after_the_preflight(fault):
    replies = iter(["OK", bash("a")])
    return drive(lambda request: next(replies, fault), greet=False, checked=True)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (USAGE_LIMIT, "quota_spent"),
        (error(422, "ausgeschöpft"), "quota_spent"),
        (error(400, "prompt is too long: 9000 tokens > 8000 maximum"), "quota_spent"),
        (error(400, code="content_filter"), "quota_spent"),
        (error(400, "no", code="invalid_api_key"), "auth_failed"),
        (error(403, "no"), "auth_failed"),
        (error(404, "no", code="model_not_found"), "unknown_model"),
        (error(429, "no"), "throttled"),
        (error(503, "no"), "server_error"),
    ],
)
def test_a_refusal_of_the_preflights_own_request_stops_the_run_and_blames_no_attempt(fault, reason):
    run = after_the_preflight(fault)
    assert (run.error.stop_reason, run.error.fatal, run.attempt.commands) == (reason, True, ["a"])
    assert "--base-url" not in str(run.error)


def test_a_worker_that_only_received_the_facts_knows_that_the_preflight_once_passed():
    with ScriptedServer([USAGE_LIMIT], greet=False) as server, make_agent(server.base_url) as agent:
        agent.receive_facts({"api": "responses", "stream": True})
        with pytest.raises(AttemptError) as raised:
            agent.work(assign(), StandInWorkspace())
    assert raised.value.stop_reason == "quota_spent"
    assert {(request.path, request.body["stream"]) for request in server.requests} == {("/v1/responses", True)}


def test_a_refusal_that_passes_only_after_it_was_repeated_changes_no_result():
    faults = iter([error(400, "prompt is too long")] * 2)
    run = drive(lambda request: next(faults, None) or right(request) if request.turn == 1 else right(request))
    assert (run.ended, run.ran) == (("finished", "done"), ["a", "b"])


def test_an_overflow_that_passes_just_before_the_task_is_tried_alone_is_not_graded():
    faults = iter([error(400, "prompt is too long")] * 3)
    run = drive(lambda request: next(faults, None) or right(request) if request.turn == 1 else right(request))
    assert run.error.stop_reason == "context_too_small"


def test_a_full_shared_cache_is_never_the_models_overflow():
    full = error(500, "Context size has been exceeded.", code=500, type="server_error")
    run = drive(lambda request: full if request.turn else bash("a"))
    assert (run.error.stop_reason, run.error.fatal) == ("server_error", False)


def vllm(answer):
    def script(request):
        cap = request.body.get("max_tokens") or request.body.get("max_output_tokens") or 0
        if 1345 * request.turn + cap > 8192:
            return error(400, "'max_tokens' or 'max_completion_tokens' is too large. Maximum context length is 8192")
        return answer(request)

    return script


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_cap_that_leaves_no_room_is_lowered(api):
    run = drive(vllm(right), agent={"api": api, "max_tokens": 7000})
    assert (run.ended, run.ran, run.adjusted("a smaller one was sent")) == (("finished", "done"), ["a", "b"], True)
    assert list(run.attempt.sampling.values()) == [3500]


def test_a_cap_is_lowered_even_where_a_thinking_budget_forbids_a_tiny_one():
    def script(request):
        return error(400, "below the budget") if request.body["max_tokens"] < 1024 else vllm(right)(request)

    assert drive(script, agent={"max_tokens": 7000}).ended == ("finished", "done")


def test_a_reply_cut_off_by_a_lowered_cap_is_an_error():
    script = vllm(lambda request: text("So", finish_reason="length") if request.turn else bash("a"))
    assert drive(script, agent={"max_tokens": 7000}).error.stop_reason == "context_too_small"


def test_the_default_cap_of_messages_gives_way_to_a_models_own_limit():
    run = drive(
        lambda r: error(400, "too many") if r.body["max_tokens"] > 8192 else right(r), agent={"api": "messages"}
    )
    assert (run.ended, run.attempt.sampling) == (("finished", "done"), {"max_tokens": 8000})


def test_a_history_that_fills_the_window_whatever_the_cap_is_the_models_overflow():
    run = drive(vllm(lambda request: bash("a")), agent={"max_tokens": 100})
    assert (run.ended, run.error, len(run.ran)) == (("context_overflow", None), None, 7)


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Provider returned error", "metadata": {"raw": '{"error": {"message": "the cause"}}'}}},
        {"error": {"message": "Provider returned error", "metadata": {"raw": "the cause"}}},
        {"error": {"message": json.dumps([{"error": {"message": "the cause"}}])}},
        {"detail": "the cause"},
        {"message": "the cause"},
    ],
)
def test_what_is_unexplained_is_told_in_the_innermost_words(body):
    assert str(drive([raw(body, 400)]).error).endswith("refused the request (status 400: the cause).")


@pytest.mark.parametrize(
    ("cut", "times"), [(raw("A timeout occurred", 524), 1), (error(504), 1), (drop().after(1.1), 2)]
)
def test_a_gateway_that_cuts_a_silent_request_turns_the_run_to_streaming(cut, times):
    run = drive(lambda request: right(request) if request.body["stream"] else cut)
    assert (run.ended, run.adjusted("streamed")) == (("finished", "done"), True)
    assert [request.body["stream"] for request in run.requests] == [False] * times + [True] * 3
    assert sum("streamed" in line for line in run.coordinator.said) == 1


def test_a_server_that_may_not_stream_is_asked_whole_again():
    faults = iter([error(504)])
    run = drive(lambda r: error(400, "not verified to stream") if r.body["stream"] else next(faults, None) or right(r))
    assert (run.ended, run.adjusted("streamed")) == (("finished", "done"), False)


MISLEADING = [
    *("maximum context length is 4096 tokens", "prompt is too long", "context_length_exceeded", "content_filter"),
    *("error parsing tool call", "tool_use_failed", "insufficient_quota", "invalid_api_key", "model_not_found"),
    *("temperature is not supported", "max_tokens: use max_completion_tokens", "cache_control", "Loading model"),
]
WORDS = st.sampled_from(MISLEADING) | st.text(max_size=30)
STATUSES = st.sampled_from([200, 302, 400, 401, 402, 403, 404, 408, 413, 422, 429, 500, 502, 503, 504, 524, 529])
ERRORS = st.fixed_dictionaries({"message": WORDS}, optional={"code": WORDS | STATUSES, "type": WORDS})
FAULTS = st.one_of(
    st.builds(lambda inner, status: raw({"error": inner}, status), ERRORS | WORDS.filter(bool), STATUSES),
    st.builds(lambda inner: raw(f"data: {json.dumps({'type': 'error', 'error': inner})}\n\n"), ERRORS),
    st.builds(raw, WORDS, STATUSES),
    st.sampled_from([drop(), text(None, finish_reason=None, tokens=None), raw({"choices": [{"message": {}}]})]),
    st.floats(0, 0.95),  # The right reply, broken off after this share of its bytes.
)


def broken_off(request, share):
    body = render({"model": "m", **right(request).body}, request.path, request.body)
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return raw(data[: int(len(data) * share)])


@pytest.mark.heavy
@pytest.mark.parametrize(("api", "stream"), METHODS)
@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(fault=FAULTS, at=st.integers(0, 3), long=st.booleans())
def test_one_passing_fault_in_any_wording_at_any_request_leaves_the_clean_result(api, stream, fault, at, long):
    count = iter(range(99))

    def script(request):
        if next(count) != at:
            return right(request)
        return broken_off(request, fault) if isinstance(fault, float) else fault

    variant = {"api": api, "stream": stream, "max_tokens": 500}
    limit = 3600 if long else None
    run = drive(script, agent=variant, greet=False, checked=True, sampling={"temperature": 0}, time_limit=limit)
    assert run.error is None
    assert (run.ended, run.ran, run.attempt.slips) == (("finished", "done"), ["a", "b"], ())
    assert sorted(run.attempt.sampling.values()) == [0, 500]
