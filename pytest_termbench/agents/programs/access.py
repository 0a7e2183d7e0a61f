"""How a program reaches the model, and which of the host's variables it gets."""

import json
import os
import re
from collections.abc import Callable

from pytest_termbench.agents.relay.upstream import BEARER_VARIABLE, OAUTH_VARIABLE, Upstream
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_SHORTEST_SECRET = 8


def relayed_environment(upstream: Upstream, port: int, token: str) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    # Claude Code words its requests for the kind of credential that it believes it has.
    credential = OAUTH_VARIABLE if upstream.oauth else "ANTHROPIC_API_KEY"
    return {"ANTHROPIC_BASE_URL": url, credential: token, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": token}


def direct_environment(upstream: Upstream) -> dict[str, str]:
    address = upstream.address
    key = address.key or "none"  # Clients insist on a key, even for a server that needs none.
    if upstream.api == "openai":
        return {"OPENAI_BASE_URL": address.url, "OPENAI_API_KEY": key}
    credential = BEARER_VARIABLE if address.key_env == BEARER_VARIABLE else "ANTHROPIC_API_KEY"
    return {
        "ANTHROPIC_BASE_URL": address.url.removesuffix("/v1"),
        OAUTH_VARIABLE if upstream.oauth else credential: key,
    }


def passed_environment(variant: Variant, upstream: Upstream | None) -> dict[str, str]:
    """The variables that `--bench-agent-env` names."""
    for name in variant.agent_env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError("--bench-agent-env takes a variable's name alone; set its value in the environment")
        if name not in os.environ:
            raise InputError(f"--bench-agent-env names {name}, which is not set")
        if upstream and not variant.direct and name == upstream.address.key_env:
            raise InputError(
                f"--bench-agent-env {name} would put the provider's key in the workspace. "
                "Leave it out, as the relay adds the key on the host, or use --bench-direct"
            )
    return {name: os.environ[name] for name in variant.agent_env}


def redactor(environment: dict[str, str]) -> Callable[[str], str]:
    """Keeps the secrets that a program was given out of logs and traces, should it print them."""
    named = [value for name, value in environment.items() if _SECRET_NAME.search(name)]
    lines = {line for value in named for line in value.splitlines() if len(line) >= _SHORTEST_SECRET}
    in_events = {json.dumps(line, ensure_ascii=False)[1:-1] for line in lines}
    secrets = sorted(lines | in_events, key=len, reverse=True)

    def redact(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "[redacted]")
        return text

    return redact
