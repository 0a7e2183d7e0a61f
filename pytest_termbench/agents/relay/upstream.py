"""The provider behind a relay: where it is, its credential, and how to send it a request."""

import base64
import http.client
import os
import re
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from pytest_termbench.agents.model.address import Address, address_of, normalise_url, read_key
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

Api = Literal["anthropic", "openai"]

ANTHROPIC_URL = "https://api.anthropic.com"
OAUTH_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
BEARER_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
ANTHROPIC_VARIABLES = ("ANTHROPIC_API_KEY", BEARER_VARIABLE, OAUTH_VARIABLE)
_OAUTH_BETA = "oauth-2025-04-20"
_CONNECT_SECONDS = 20.0


@dataclass(frozen=True)
class Upstream:
    """One server and one credential. Both families of routes go to it, so a program cannot reach a second provider."""

    api: Api
    address: Address
    """Its URL is the one that routes follow, such as `https://host/v1`."""
    model: str

    @property
    def oauth(self) -> bool:
        key = self.address.key or ""
        return self.address.key_env == OAUTH_VARIABLE or key.startswith("sk-ant-oat")

    def request(self, route: str, headers: Mapping[str, str], query: str = "") -> "Outgoing":
        """Address and sign a request for a route such as `/messages`. Header names are in lower case."""
        url = urlsplit(self.address.url)
        query = "&".join(filter(None, [url.query, query]))
        target = url.path + route + (f"?{query}" if query else "")
        signed = {"content-type": "application/json", **headers, **self._credentials(route, headers)}
        if url.username:
            signed["authorization"] = _basic(url)
        return _through_proxy(url, target, signed)

    def _credentials(self, route: str, headers: Mapping[str, str]) -> dict[str, str]:
        key = self.address.key
        if key is None:
            return {}
        if self.oauth:
            betas = [beta for beta in headers.get("anthropic-beta", "").split(",") if beta and beta != _OAUTH_BETA]
            return {"authorization": f"Bearer {key}", "anthropic-beta": ",".join([*betas, _OAUTH_BETA])}
        anthropic_route = route.startswith("/messages") or (route == "/models" and self.api == "anthropic")
        if anthropic_route and self.address.key_env != BEARER_VARIABLE:
            return {"x-api-key": key}
        return {"authorization": f"Bearer {key}"}


@dataclass(frozen=True)
class Outgoing:
    """A request that is ready to go. `http.client` follows no redirect, so the key goes to this server alone."""

    connection: http.client.HTTPConnection
    target: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    def connect(self, silence: float) -> None:
        self.connection.connect()
        self.connection.sock.settimeout(silence)

    def send(self, body: bytes | None) -> http.client.HTTPResponse:
        self.connection.request("GET" if body is None else "POST", self.target, body, self.headers)
        return self.connection.getresponse()


def upstream_of(variant: Variant, api: Api | None = None) -> Upstream:
    """The variant's provider. With no `api`, the model's name decides, and failing that the variables that are set."""
    name = variant.model or ""
    if (api or _likely_api(name)) == "anthropic":
        return anthropic_upstream(variant, os.environ)
    return Upstream("openai", address_of(variant), name.removeprefix("openai/"))


def _likely_api(model: str) -> Api:
    if model.startswith("openai/"):
        return "openai"
    if model.startswith(("anthropic/", "claude")):
        return "anthropic"
    only_anthropic = any(map(os.environ.get, ANTHROPIC_VARIABLES)) and not os.environ.get("OPENAI_API_KEY")
    return "anthropic" if only_anthropic else "openai"


def anthropic_upstream(variant: Variant, environ: Mapping[str, str]) -> Upstream:
    key_env = variant.key_env or next(filter(environ.get, ANTHROPIC_VARIABLES), ANTHROPIC_VARIABLES[0])
    typed = variant.base_url or environ.get("ANTHROPIC_BASE_URL", "").strip()
    key = read_key(variant, key_env, environ, required=bool(variant.key_env))
    if not typed and key is None:
        raise InputError(
            f"variant {variant.name!r} has no way to Anthropic's API: set ANTHROPIC_API_KEY or {OAUTH_VARIABLE}, "
            "or give --base-url for a server that needs no key"
        )
    url = urlsplit(normalise_url(typed or ANTHROPIC_URL))
    # Anthropic's clients add /v1 themselves, so base URLs are written both with and without it.
    path = re.sub(r"/v1(/messages)?$", "", url.path) + "/v1"
    address = Address(url._replace(path=path).geturl(), key, key_env)
    return Upstream("anthropic", address, (variant.model or "").removeprefix("anthropic/"))


def _through_proxy(url: SplitResult, target: str, headers: dict[str, str]) -> Outgoing:
    host, secure = url.hostname or "", url.scheme == "https"
    kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
    port = url.port or kind.default_port
    proxy_url = urllib.request.getproxies().get(url.scheme)
    if not proxy_url or host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return Outgoing(kind(host, port, timeout=_CONNECT_SECONDS), target, headers)
    proxy = urlsplit(proxy_url if "://" in proxy_url else f"//{proxy_url}")
    login = {"proxy-authorization": _basic(proxy)} if proxy.username else {}
    connection = kind(proxy.hostname or "", proxy.port or 80, timeout=_CONNECT_SECONDS)
    if secure:
        connection.set_tunnel(host, port, login)
        return Outgoing(connection, target, headers)
    return Outgoing(connection, f"http://{url.netloc.rpartition('@')[2]}{target}", headers | login)


def _basic(url: SplitResult) -> str:
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"
