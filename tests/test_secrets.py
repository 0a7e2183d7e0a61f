import json

import pytest

from pytest_termbench.support.secrets import Secrets
from pytest_termbench.values.settings import Settings, Variant

KEY = 'sk-Zq7/Wv2"Lm9Xc4Rb8Tn1Hy6'


@pytest.mark.parametrize(
    "text", [KEY, json.dumps(KEY)[1:-1], json.dumps(KEY)[1:-1].replace("/", "\\/"), "sk-Zq7%2FWv2%22Lm9Xc4Rb8Tn1Hy6"]
)
def test_a_secret_is_hidden_however_it_is_escaped(text):
    assert Secrets([KEY]).hide(f"<{text}>") == "<[redacted]>"


def test_the_ends_of_a_shortened_secret_are_hidden():
    assert Secrets([KEY]).hide(f"'{KEY[:12]}...{KEY[-13:]}'") == "'[redacted]...[redacted]'"


def test_a_placeholder_is_hidden_only_where_it_stands_as_a_secret():
    secrets = Secrets(["ollama"], urls=["http://me:logs@host/v1?api-key=dir&api-version=1"], data={"api_key": "mk"})

    assert secrets.hide("mkdir ollama-logs") == "mkdir ollama-logs"
    assert secrets.hide("me:logs@host/v1?api-key=dir&api-version=1") == (
        "me:[redacted]@host/v1?api-key=[redacted]&api-version=1"
    )
    assert secrets.hide_in({"api_key": "mk", "tool": "mk"}) == {"api_key": "[redacted]", "tool": "mk"}


def test_a_runs_secrets_are_its_keys_and_not_its_other_settings(monkeypatch):
    monkeypatch.setenv("GATEWAY", "Bearer gateway-0123456789")
    body = {"provider": {"apiKey": "body-0123456789"}, "prompt_cache_key": "bench-0123456789"}
    secrets = Secrets.of(Settings(variants=[Variant(name="m", header={"authorization": "GATEWAY"}, extra_body=body)]))

    assert (
        secrets.hide("gateway-0123456789 body-0123456789 bench-0123456789") == "[redacted] [redacted] bench-0123456789"
    )


@pytest.mark.parametrize(
    ("variable", "value"),
    [("GEMINI_API_KEY", "{}"), ("GOOGLE_API_KEY", "{}"), ("GOOGLE_GEMINI_BASE_URL", "http://me:{}@127.0.0.1:9")],
)
def test_googles_variables_hold_secrets_as_the_other_providers_do(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format("dummy-0123456789"))
    assert Secrets.of(Settings()).hide("<dummy-0123456789>") == "<[redacted]>"
