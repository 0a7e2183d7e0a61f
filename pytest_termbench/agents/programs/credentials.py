"""How a program reaches the model, and which of the host's variables it gets."""

import os
import re

from pytest_termbench.providers.endpoint import Endpoint
from pytest_termbench.support.secrets import BEARER_VARIABLE, OAUTH_VARIABLE
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant


def relayed_environment(endpoint: Endpoint, port: int, token: str) -> dict[str, str]:
    """Point the usual clients at the relay."""
    url = f"http://127.0.0.1:{port}"
    # Claude Code words its requests for the kind of credential that it believes it has.
    credential = OAUTH_VARIABLE if endpoint.oauth else "ANTHROPIC_API_KEY"
    urls = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "GOOGLE_GEMINI_BASE_URL": url}
    return urls | dict.fromkeys((credential, "OPENAI_API_KEY", "GEMINI_API_KEY"), token)


def direct_environment(endpoint: Endpoint, api: str | None) -> dict[str, str]:
    """Point the usual clients at the provider, with the real key."""
    key = endpoint.key or "none"  # Clients insist on a key, even for a server that needs none.
    openai = {"OPENAI_BASE_URL": endpoint.url, "OPENAI_API_KEY": key}
    if endpoint.family == "openai" or api in ("chat", "responses"):
        return openai
    if endpoint.family == "gemini":
        return openai | {"GOOGLE_GEMINI_BASE_URL": endpoint.gemini_root, "GEMINI_API_KEY": key}
    credential = BEARER_VARIABLE if endpoint.key_env == BEARER_VARIABLE else "ANTHROPIC_API_KEY"
    return {
        "ANTHROPIC_BASE_URL": endpoint.url.removesuffix("/v1"),
        OAUTH_VARIABLE if endpoint.oauth else credential: key,
    }


def passed_environment(variant: Variant, endpoint: Endpoint | None) -> dict[str, str]:
    """Read the variables that `--bench-agent-env` names."""
    for name in variant.agent_env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError("--bench-agent-env takes a variable's name alone; set its value in the environment")
        if name not in os.environ:
            raise InputError(f"--bench-agent-env names {name}, which is not set")
        if endpoint and not variant.direct and name == endpoint.key_env:
            raise InputError(
                f"--bench-agent-env {name} would put the provider's key in the workspace. "
                "Leave it out, as the relay adds the key on the host, or use --bench-direct"
            )
    return {name: os.environ[name] for name in variant.agent_env}
