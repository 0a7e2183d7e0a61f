"""Where a variant's model is, and the credentials that go with each request."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit, urlunsplit

from pytest_termbench.support.secrets import (
    ANTHROPIC_KEYS,
    BEARER_VARIABLE,
    GEMINI_KEYS,
    GEMINI_URL_VARIABLE,
    OAUTH_VARIABLE,
    Secrets,
)
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

Family = Literal["anthropic", "openai", "gemini"]
"""Whose variables and defaults apply."""

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com/v1"
GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
"""Gemini's own routes are found from this too."""
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_OAUTH_BETA = "oauth-2025-04-20"


@dataclass(frozen=True)
class Endpoint:
    """One server, one model and one credential. `url` may hold a password or a query, so messages use `shown`."""

    family: Family
    url: str = field(repr=False)
    """What routes follow, such as `https://host/v1`."""
    model: str
    key: str | None = field(repr=False)
    key_env: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The user's own, with names in lower case."""

    @property
    def shown(self) -> str:
        return _shown(self.url)

    @property
    def oauth(self) -> bool:
        return self.key_env == OAUTH_VARIABLE or (self.key or "").startswith("sk-ant-oat")

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets([self.key], urls=[self.url], data=dict(self.headers))

    @property
    def gemini_root(self) -> str:
        """Return the URL without its version, as Gemini's clients take it."""
        url = urlsplit(self.url)
        return url._replace(path=re.sub(r"/v1(alpha|beta)?(/openai)?$", "", url.path)).geturl()

    def locate(self, route: str, query: str = "") -> str:
        """Return the URL of a route such as `/messages`. Gemini's begin with their version."""
        url = urlsplit(self.gemini_root if route.startswith("/v1") else self.url)
        path = _with_v1(url.path) if route.startswith("/messages") else url.path
        return url._replace(path=path + route, query="&".join(filter(None, [url.query, query]))).geturl()

    def sign(self, headers: Mapping[str, str], key_header: str) -> dict[str, str]:
        """Add the key, in the header that the API reads it from, and the user's own headers."""
        signed, bearer_only = dict(headers), self.oauth or self.key_env == BEARER_VARIABLE
        also_bearer = self.family != "anthropic" and key_header == "x-api-key"
        if self.key and (bearer_only or key_header == "authorization" or also_bearer):
            signed["authorization"] = f"Bearer {self.key}"  # Servers of several APIs often read only this.
        if self.key and not bearer_only:
            signed.setdefault(key_header, self.key)
        if self.oauth:
            betas = [beta for beta in headers.get("anthropic-beta", "").split(",") if beta and beta != _OAUTH_BETA]
            signed["anthropic-beta"] = ",".join([*betas, _OAUTH_BETA])
        return signed | dict(self.headers)


def model_endpoint(variant: Variant) -> Endpoint:
    """Find the bare model's endpoint. Its name goes as typed to a URL that the user gave, as routers need."""
    name, environ = variant.model or "", os.environ
    if not name.strip():
        raise InputError(f"variant {variant.name!r} names no model: give --model NAME, or try --agent reference")
    if variant.api == "gemini":
        return _gemini_endpoint(variant, name, environ)
    has_anthropic = any(map(environ.get, (*ANTHROPIC_KEYS, "ANTHROPIC_BASE_URL")))
    openai_url = variant.base_url or environ.get("OPENAI_BASE_URL", "").strip()
    if variant.base_url and urlsplit(normalise_url(variant.base_url)).hostname == urlsplit(ANTHROPIC_URL).hostname:
        anthropic = True
    elif variant.api == "messages":
        anthropic = any(map(environ.get, ANTHROPIC_KEYS)) if variant.base_url else has_anthropic or not openai_url
    else:
        anthropic = variant.api == "auto" and has_anthropic and not openai_url and _guess_family(name) == "anthropic"
    if not anthropic:
        return _openai_endpoint(variant, name, environ)
    return _anthropic_endpoint(variant, name if variant.base_url else name.removeprefix("anthropic/"), environ)


def program_endpoint(variant: Variant, family: Family | None, environ: Mapping[str, str] = os.environ) -> Endpoint:
    """Find an agent program's endpoint. With no `family`, the model's name decides, and then the keys that are set."""
    name = variant.model or ""
    if family == "gemini" or (family is None and _is_meant_for_gemini(variant, environ)):
        return _gemini_endpoint(variant, re.sub("^(gemini|google|openai)/", "", name), environ)
    if (family or _guess_family(name)) == "anthropic":
        return _anthropic_endpoint(variant, name.removeprefix("anthropic/"), environ)
    return _openai_endpoint(variant, name.removeprefix("openai/"), environ)


def _guess_family(model: str) -> Family:
    if model.startswith("openai/"):
        return "openai"
    if model.startswith(("anthropic/", "claude")):
        return "anthropic"
    only_anthropic = any(map(os.environ.get, ANTHROPIC_KEYS)) and not os.environ.get("OPENAI_API_KEY")
    return "anthropic" if only_anthropic else "openai"


def _is_meant_for_gemini(variant: Variant, environ: Mapping[str, str]) -> bool:
    """Say whether the model is Google's, a variable of Google's is set, and no other server is named."""
    named = (variant.model or "").removeprefix("google/").startswith("gemini")
    elsewhere = variant.base_url or environ.get("OPENAI_BASE_URL", "").strip()
    return named and not elsewhere and any(map(environ.get, (*GEMINI_KEYS, GEMINI_URL_VARIABLE)))


def _gemini_endpoint(variant: Variant, model: str, environ: Mapping[str, str]) -> Endpoint:
    """Use Google's variables. With no key of Google's, a server that `--base-url` names gets the usual one."""
    names = (*GEMINI_KEYS, *(["OPENAI_API_KEY"] if variant.base_url else []))
    key_env = variant.key_env or next(filter(environ.get, names), names[0])
    typed = variant.base_url or environ.get(GEMINI_URL_VARIABLE, "").strip()
    key = _read_key(variant, key_env, environ, required=bool(variant.key_env))
    if not typed and key is None:
        raise InputError(
            f"variant {variant.name!r} has no way to Gemini's API: set GEMINI_API_KEY, "
            "or give --base-url for a server that needs no key"
        )
    headers = _read_headers(variant, variant.header, environ)
    return Endpoint("gemini", normalise_url(typed or GEMINI_URL), model, key, key_env, headers)


def _openai_endpoint(variant: Variant, model: str, environ: Mapping[str, str]) -> Endpoint:
    """Assume OpenAI's own URL only where there is a key for it."""
    key_env = variant.key_env or "OPENAI_API_KEY"
    key = _read_key(variant, key_env, environ, required=key_env != "OPENAI_API_KEY")
    url = variant.base_url or environ.get("OPENAI_BASE_URL", "").strip()
    if not url and key_env != "OPENAI_API_KEY":
        raise InputError(f"variant {variant.name!r} has a key of its own but no base_url to send it to")
    if not url and key is None:
        raise InputError(
            "no endpoint is set: give --base-url (for Ollama, http://localhost:11434/v1), "
            "or set OPENAI_API_KEY to use OpenAI or ANTHROPIC_API_KEY to use Anthropic"
        )
    usual = {name: variable for name, variable in _OPENAI_HEADERS.items() if environ.get(variable, "").strip()}
    headers = _read_headers(variant, usual | variant.header, environ)
    return Endpoint("openai", normalise_url(url or OPENAI_URL), model, key, key_env, headers)


def _anthropic_endpoint(variant: Variant, model: str, environ: Mapping[str, str]) -> Endpoint:
    key_env = variant.key_env or next(filter(environ.get, ANTHROPIC_KEYS), ANTHROPIC_KEYS[0])
    typed = variant.base_url or environ.get("ANTHROPIC_BASE_URL", "").strip()
    key = _read_key(variant, key_env, environ, required=bool(variant.key_env))
    if not typed and key is None:
        raise InputError(
            f"variant {variant.name!r} has no way to Anthropic's API: set ANTHROPIC_API_KEY or {OAUTH_VARIABLE}, "
            "or give --base-url for a server that needs no key"
        )
    url = urlsplit(normalise_url(typed or ANTHROPIC_URL))
    headers = _read_headers(variant, variant.header, environ)
    return Endpoint("anthropic", url._replace(path=_with_v1(url.path)).geturl(), model, key, key_env, headers)


def _with_v1(path: str) -> str:
    """Add `/v1` unless it is there. Anthropic's clients add it themselves, so base URLs are written both ways."""
    return path.removesuffix("/v1") + "/v1"


def _read_headers(variant: Variant, variables: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for name, variable in variables.items():
        value = _read_key(variant, variable, environ, required=False)
        if value is None:
            # Someone may have given the value itself in place of its variable's name.
            which = f"{variable}, which" if variable.isupper() else "that it names, and that"
            raise InputError(f"--bench-header takes {name} from the variable {which} is not set")
        headers[name.lower()] = value
    return headers


def _read_key(variant: Variant, key_env: str, environ: Mapping[str, str], *, required: bool) -> str | None:
    key = environ.get(key_env, "").strip() or None
    if key is None and required:
        # Someone may have given the key itself in place of its variable's name.
        name = key_env if re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env) else "that its key_env names"
        raise InputError(f"variant {variant.name!r} takes its key from the variable {name}, which is not set")
    if key is not None and not (key.isascii() and key.isprintable()):
        raise InputError(f"{key_env} holds a line break or a character that is not ASCII; set it to the key alone")
    return key


def normalise_url(typed: str) -> str:
    """Return the base URL that was meant: with a scheme, with `/v1` for no path, and without a pasted route."""
    url = typed.strip()
    try:
        parts = urlsplit(url if ":/" in url else f"//{url}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or " " in url or not url.isprintable() or parts.scheme not in ("", "http", "https"):
        raise InputError(f"{_shown(url)!r} is not a base URL; it should look like http://localhost:11434/v1")
    scheme = parts.scheme or ("http" if port not in (None, 443) or (port is None and _is_local(host)) else "https")
    path = re.sub(r"/(chat/completions|completions|responses|messages|models)$", "", parts.path.rstrip("/"))
    # A pasted route shows where the API is, even when that is the root.
    return urlunsplit((scheme, parts.netloc, path if parts.path.strip("/") else "/v1", parts.query, ""))


def _shown(url: str) -> str:
    """Drop user, password and query, any of which can be a secret."""
    return re.sub(r"(^|(?<=://))[^/]*@", "", url).partition("?")[0]


def _is_local(host: str) -> bool:
    return "." not in host or host.endswith((".local", ".localhost", ".internal")) or host.replace(".", "").isdigit()
