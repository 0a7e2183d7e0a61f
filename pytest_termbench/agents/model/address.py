"""Where an OpenAI-compatible endpoint is, and the key to it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit, urlunsplit

from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

OPENAI_URL = "https://api.openai.com/v1"
_SHORTEST_SECRET = 6


@dataclass(frozen=True)
class Address:
    """`url` may hold a password or a query, so messages use `shown`."""

    url: str = field(repr=False)
    key: str | None = field(repr=False)
    key_env: str

    @property
    def shown(self) -> str:
        return shown(self.url)

    def redact(self, text: str) -> str:
        """Take the secrets out of what a server or a library said. A short key such as `none` is a placeholder."""
        parts = urlsplit(self.url)
        in_url = [parts.password or "", *re.findall(r"=([^&]+)", parts.query)]
        for secret in (self.key or "", *in_url, *map(unquote, in_url)):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[redacted]")
        return text


def address_of(variant: Variant) -> Address:
    """The variant's endpoint. OpenAI's own is assumed only where there is a key for it."""
    key_env = variant.key_env or "OPENAI_API_KEY"
    key = read_key(variant, key_env, os.environ, required=key_env != "OPENAI_API_KEY")
    url = variant.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
    if not url and key_env != "OPENAI_API_KEY":
        raise InputError(f"variant {variant.name!r} has a key of its own but no base_url to send it to")
    if not url and key is None:
        raise InputError(
            "no endpoint is set: give --base-url (for Ollama, http://localhost:11434/v1), "
            "or set OPENAI_API_KEY to use OpenAI"
        )
    return Address(normalise_url(url) if url else OPENAI_URL, key, key_env)


def read_key(variant: Variant, key_env: str, environ: Mapping[str, str], *, required: bool) -> str | None:
    key = environ.get(key_env, "").strip() or None
    if key is None and required:
        # Someone may have given the key itself in place of its variable's name.
        name = key_env if re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env) else "that its key_env names"
        raise InputError(f"variant {variant.name!r} takes its key from the variable {name}, which is not set")
    if key is not None and not (key.isascii() and key.isprintable()):
        raise InputError(f"{key_env} holds a line break or a character that is not ASCII; set it to the key alone")
    return key


def normalise_url(typed: str) -> str:
    """The base URL that was meant: with a scheme, with `/v1` where there is no path, and without a pasted route."""
    url = typed.strip()
    try:
        parts = urlsplit(url if ":/" in url else f"//{url}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or " " in url or not url.isprintable() or parts.scheme not in ("", "http", "https"):
        raise InputError(f"{shown(url)!r} is not a base URL; it should look like http://localhost:11434/v1")
    scheme = parts.scheme or ("http" if port not in (None, 443) or (port is None and _is_local(host)) else "https")
    path = re.sub(r"/(chat/completions|completions|models)$", "", parts.path.rstrip("/"))
    # A pasted route shows where the API is, even when that is the root.
    return urlunsplit((scheme, parts.netloc, path if parts.path.strip("/") else "/v1", parts.query, ""))


def shown(url: str) -> str:
    """Without user, password and query, any of which can be a secret."""
    return re.sub(r"(^|(?<=://))[^/]*@", "", url).partition("?")[0]


def _is_local(host: str) -> bool:
    return "." not in host or host.endswith((".local", ".localhost", ".internal")) or host.replace(".", "").isdigit()
