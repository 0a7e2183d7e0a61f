import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, error, raw, solution, text
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.price import Price
from tests.support.model_agent import StandInWorkspace, assign, call, calling, drive, make_agent

DONE = solution()
NO_MAX_TOKENS = error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
NO_TEMPERATURE = error(400, "Unsupported value: 'temperature' does not support 0 with this model.")


def test_every_request_carries_the_settings_and_the_attempt_records_them():
    variant = {"temperature": 0.7, "max_tokens": 50, "extra_body": {"provider": {"order": ["a"]}, "seed": None}}
    run = drive([bash("a"), "", DONE], agent=variant, sampling={"temperature": 0, "top_p": 0.9, "seed": 1})
    sent = {"temperature": 0.7, "top_p": 0.9, "max_tokens": 50, "provider": {"order": ["a"]}}
    assert run.attempt.sampling == sent
    for request in run.requests:
        assert request.body.keys() - sent.keys() == {"model", "messages", "tools", "tool_choice", "stream"}
        assert {name: request.body[name] for name in sent} == sent


def test_a_refused_max_tokens_is_renamed_once_and_reported_in_every_attempt():
    with (
        ScriptedServer(lambda request: NO_MAX_TOKENS if "max_tokens" in request.body else DONE) as server,
        make_agent(server.base_url, max_tokens=50) as agent,
    ):
        first, second = (agent.work(assign(), StandInWorkspace()) for _ in range(2))
    assert len(server.requests) == 4
    assert first.sampling == second.sampling == {"max_completion_tokens": 50}
    assert first.adjustments == second.adjustments != ()


def test_an_attempt_that_is_refused_while_another_learns_the_remedy_reports_the_same():
    others = []

    def script(request):
        if len(server.requests) == 1:
            others.append(agent.work(assign(), StandInWorkspace()))
        return NO_MAX_TOKENS if "max_tokens" in request.body else DONE

    with ScriptedServer(script) as server, make_agent(server.base_url, max_tokens=50) as agent:
        overtaken = agent.work(assign(), StandInWorkspace())
    assert overtaken.adjustments == others[0].adjustments != ()


def test_a_refused_temperature_is_dropped_visibly_if_the_packs_and_an_error_if_the_users():
    def script(request):
        return NO_TEMPERATURE if "temperature" in request.body else DONE

    packs, users = drive(script, sampling={"temperature": 0}), drive(script, agent={"temperature": 0})
    assert (packs.ended, packs.attempt.sampling, packs.adjusted("temperature")) == (("finished", "done"), {}, True)
    assert (users.error.stop_reason, len(users.requests)) == ("bad_request", 3)


@pytest.mark.parametrize("name", ["reasoning_content", "extra_content"])
def test_a_history_field_that_is_refused_by_name_is_dropped_and_remembered(name):
    refusal = raw({"detail": [{"type": "extra_forbidden", "loc": ["body", "messages", 2, name]}]}, 422)

    def script(request):
        if name in str(request.messages):
            return refusal
        odd = call('{"command": "ls"}', id=f"c{request.turn}", extra_content={"a": 1})
        return calling(odd, reasoning_content="hm") if request.turn < 3 else DONE

    run = drive(script)
    assert (run.ended, len(run.requests), run.adjusted(name)) == (("finished", "done"), 6, True)
    assert "_content" in str(run.history)
    assert "<think>" not in str(run.history)


@pytest.mark.parametrize("refusal", [NO_MAX_TOKENS, NO_TEMPERATURE, error(400, "Missing `reasoning_content` field")])
def test_adapting_ends_when_the_server_refuses_whatever_is_sent(refusal):
    def script(request):
        return refusal if request.turn else bash("a", reasoning_content="hm")

    run = drive(script, agent={"max_tokens": 50}, sampling={"temperature": 0})
    assert (run.error.stop_reason, run.history[2]["reasoning_content"]) == ("bad_request", "hm")


def reporting(usage, **fields):
    return raw({**DONE.body, "usage": usage, **fields})


@pytest.mark.parametrize(
    "usage", [None, {}, "many", {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": "x"}]
)
def test_missing_usage_is_unknown_not_zero(usage):
    run = drive([bash("a"), reporting(usage)], agent={"price": Price(input=1, output=1)})
    assert run.coordinator.spent[-1] == Usage()
    assert (run.attempt.usage.tokens, run.attempt.usage.cost_usd, run.adjusted("no token usage")) == (None, None, True)


@pytest.mark.parametrize(("price", "cost"), [(None, 0.5), (Price(input=2, output=10, cached=1), 0.0026)])
def test_cost_is_by_the_users_price_or_else_the_providers(price, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    run = drive([reporting({**usage, "cost": 0.5})], agent={"price": price})
    assert run.coordinator.spent == [run.attempt.usage]
    assert run.attempt.usage == Usage(input_tokens=1000, output_tokens=100, cached_tokens=400, cost_usd=cost)


def test_reasoning_that_shows_only_in_the_total_is_counted():
    run = drive([reporting({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 95})])
    assert run.attempt.usage.output_tokens == 85


def test_the_model_and_provider_that_answered_are_recorded():
    usage = {"prompt_tokens": 1, "completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 8}}
    run = drive([reporting(usage, model="m-0613", provider="Acme")])
    assert run.attempt.details == {"model_returned": "m-0613", "provider": "Acme", "reasoning": True}


@pytest.mark.parametrize(
    ("switch", "on"),
    [
        ({"chat_template_kwargs": {"enable_thinking": False}}, False),
        ({"chat_template_kwargs": {"enable_thinking": True}}, True),
        ({"reasoning": {"enabled": False}}, False),
        ({"reasoning_effort": "none"}, False),
        ({"thinking": {"type": "enabled"}}, True),
        ({"think": False}, False),
    ],
)
@pytest.mark.parametrize("thought", ["hm", ""])
def test_an_ignored_thinking_switch_is_reported(switch, on, thought):
    run = drive([text(f"<think>\n{thought}\n</think>Done.")], agent={"extra_body": switch})
    assert run.adjusted("thinking was switched") == (on != bool(thought))
