import pytest

from pytest_termbench.agents.relay.probe import check_upstream, probe
from pytest_termbench.agents.relay.upstream import upstream_of
from pytest_termbench.agents.scripted_server import ScriptedServer, text
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.settings import Variant
from tests.support.messages_api import refuse
from tests.support.programs import KEY


def upstream(model="anthropic/m", **fields):
    return upstream_of(Variant(name="v", model=model, **fields))


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("http://127.0.0.1:1", "http://127.0.0.1:1/v1"),
        ("127.0.0.1:1/v1/", "http://127.0.0.1:1/v1"),
        ("http://127.0.0.1:1/v1/messages", "http://127.0.0.1:1/v1"),
        ("http://127.0.0.1:1/api/anthropic", "http://127.0.0.1:1/api/anthropic/v1"),
    ],
)
def test_a_base_url_may_be_written_with_or_without_v1(typed, url):
    assert upstream(base_url=typed).address.url == url


def test_the_option_beats_the_variable_which_beats_the_default(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:2")
    assert upstream(base_url="http://127.0.0.1:1").address.url == "http://127.0.0.1:1/v1"
    assert upstream().address.url == "http://127.0.0.1:2/v1"
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with pytest.raises(InputError, match="set ANTHROPIC_API_KEY"):
        upstream()
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    assert (upstream().address.url, upstream().oauth) == ("https://api.anthropic.com/v1", True)


@pytest.mark.parametrize(
    ("model", "keys", "expected"),
    [
        ("anthropic/m", ["OPENAI_API_KEY"], ("anthropic", "m", None)),
        ("openai/m", ["ANTHROPIC_API_KEY"], ("openai", "m", None)),
        ("claude-x", [], ("anthropic", "claude-x", None)),
        ("org/m", ["ANTHROPIC_API_KEY"], ("anthropic", "org/m", "ANTHROPIC_API_KEY")),
        ("org/m", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], ("openai", "org/m", "OPENAI_API_KEY")),
    ],
)
def test_a_variant_has_one_provider_and_only_its_key(monkeypatch, model, keys, expected):
    for name in keys:
        monkeypatch.setenv(name, name)
    found = upstream(model)
    assert (found.api, found.model, found.address.key) == expected


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (refuse(401, text=f"invalid x-api-key {KEY}"), "Check ANTHROPIC_API_KEY"),
        (refuse(404, "not_found_error", "model: m"), "Check --model"),
        (refuse(404, text="no such page"), "Check --base-url"),
    ],
)
def test_a_wrong_key_model_or_url_is_named(monkeypatch, reply, remedy):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with ScriptedServer([reply], greet=False) as server, pytest.raises(AttemptError, match=remedy) as caught:
        check_upstream(upstream(base_url=server.base_url))
    assert server.base_url in str(caught.value)
    assert KEY not in str(caught.value)


def test_the_hosts_proxy_is_used(monkeypatch):
    with ScriptedServer([text("hi")], greet=False) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://user:word@127.0.0.1:{proxy.port}")
        assert probe(upstream(base_url="http://127.0.0.2:9")) is None
    (request,) = proxy.requests
    assert request.path == "http://127.0.0.2:9/v1/messages"
    assert request.headers["proxy-authorization"] == "Basic dXNlcjp3b3Jk"
