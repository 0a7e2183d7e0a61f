"""The one redactor: which values are secrets, and how they are taken out of text."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote, unquote

from pytest_termbench.support.places import docker_config_folder
from pytest_termbench.values.settings import Settings

HIDDEN = "[redacted]"
UPLOAD_TOKEN = "TERMBENCH_UPLOAD_TOKEN"
OAUTH_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
BEARER_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", BEARER_VARIABLE, OAUTH_VARIABLE)
GEMINI_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
GEMINI_URL_VARIABLE = "GOOGLE_GEMINI_BASE_URL"
KEY_VARIABLES = ("OPENAI_API_KEY", *ANTHROPIC_KEYS, *GEMINI_KEYS)
DAYTONA_VARIABLES = ("DAYTONA_API_KEY", "DAYTONA_JWT_TOKEN")
URL_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", GEMINI_URL_VARIABLE)

_SECRET_VARIABLE = re.compile("key|token|secret|pass|credential|auth", re.IGNORECASE)
_SECRET_FIELD = re.compile(
    r"(?<!cache.)key$|(?<!bos.)(?<!eos.)(?<!pad.)(?<!stop.)token$|secret|passw|credential|^auth(orization)?$"
    r"|^(code|sig)$|signature$",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?:://|^)([^/:@]*:)?([^/]+)@")
_QUERY_FIELD = re.compile(r"[?&]([^=&#]+)=([^&#]+)")
# Local servers take any key, so people set words such as "ollama" or "not-needed". Hiding those would garble text.
_PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z_-]{0,11}")
_FRAGMENT = 6
_LONGEST_FRAGMENT = 200


class Secrets:
    """Takes `values`, the secrets in `urls` and those in JSON-like `data` out of text, however they are escaped.

    A placeholder is left alone, except where it stands as the password of that URL or the value of that field.
    """

    def __init__(self, values: Iterable[str | None] = (), *, urls: Iterable[str | None] = (), data: Any = None) -> None:
        self._fields = set(_secret_fields(data))
        placed = [found for url in urls if url for found in _url_secrets(url)]
        whole = [*filter(None, values), *(value for _, value in self._fields), *(value for _, value, _ in placed)]
        lines = {line.strip() for value in whole for line in value.splitlines()}
        lines |= {re.sub(r"(?i)^(bearer|basic) +", "", line) for line in lines}
        replacements = {each: HIDDEN for line in lines if not _PLACEHOLDER.fullmatch(line) for each in _spellings(line)}
        replacements |= {before + value + after: before + HIDDEN + after for before, value, after in placed}
        self._replacements = sorted(replacements.items(), key=lambda pair: len(pair[0]), reverse=True)
        self._long = sorted(line for line in lines if len(line) >= 2 * _FRAGMENT)

    @classmethod
    def of(cls, settings: Settings, *urls: str | None) -> Self:
        """Gather every secret that a run with these settings may meet."""
        variants = settings.variants
        passed = [*settings.allow_env, *(name for variant in variants for name in variant.agent_env)]
        names = [*KEY_VARIABLES, *DAYTONA_VARIABLES, UPLOAD_TOKEN, *filter(_SECRET_VARIABLE.search, passed)]
        names += [name for variant in variants for name in (variant.key_env, *variant.header.values()) if name]
        endpoints = [*map(os.environ.get, URL_VARIABLES), *(variant.base_url for variant in variants)]
        return cls(
            map(os.environ.get, names),
            urls=[*urls, *endpoints, *settings.selection.dataset, settings.selection.registry, *_docker_proxies()],
            data=[[variant.extra_body, variant.agent_options] for variant in variants],
        )

    @classmethod
    def in_environment(cls, environment: Mapping[str, str]) -> Self:
        """Gather the values of the variables whose names say that they are secret."""
        return cls(value for name, value in environment.items() if _SECRET_VARIABLE.search(name))

    def hide(self, text: str) -> str:
        for secret, replacement in self._replacements:
            text = text.replace(secret, replacement)
        for secret in self._long:
            if secret[:_FRAGMENT] in text or secret[-_FRAGMENT:] in text:
                text = _hide_fragments(text, secret)
        return text

    def hide_in(self, data: Any) -> Any:
        """Hide the secrets in every text of JSON-like data."""
        if not (self._replacements or self._fields):
            return data
        if isinstance(data, str):
            return self.hide(data)
        if isinstance(data, dict):
            named = {key for key, value in self._fields if data.get(key) == value}
            return {self.hide_in(key): HIDDEN if key in named else self.hide_in(item) for key, item in data.items()}
        if isinstance(data, (list, tuple)):
            return [self.hide_in(item) for item in data]
        return data


def _docker_proxies() -> list[str]:
    """Return the proxies in Docker's config.json, which commands with the public network get as variables."""
    try:
        engines = json.loads((docker_config_folder() / "config.json").read_bytes())["proxies"]
        return [str(url) for proxies in engines.values() for url in (proxies or {}).values()]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return []


def _hide_fragments(text: str, secret: str) -> str:
    """Hide the start and the end of a secret that was shortened, as pytest shortens the values in an assertion."""
    sizes = range(min(len(secret), _LONGEST_FRAGMENT), _FRAGMENT - 1, -1)
    starts = "|".join(re.escape(secret[:size]) for size in sizes)
    ends = "|".join(re.escape(secret[-size:]) for size in sizes)
    text = re.sub(rf"(?:{starts})(?=['\"]?(?:\.\.\.|…|\n\[…))", HIDDEN, text)
    return re.sub(rf"((?:\.\.\.|…|…\]\n)['\"]?)(?:{ends})", rf"\1{HIDDEN}", text)


def _spellings(value: str) -> set[str]:
    in_json = {json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    in_url = {unquote(value), quote(unquote(value), safe="", errors="replace")}
    return {value, repr(value)[1:-1], *in_url, *in_json, *(each.replace("/", "\\/") for each in in_json)}


def _url_secrets(url: str) -> Iterator[tuple[str, str, str]]:
    """Yield each secret of a URL, between the text that comes before and after it."""
    if login := _LOGIN.search(url):
        yield login[1] or "//", login[2], "@"
    for name, value in _QUERY_FIELD.findall(url):
        if _SECRET_FIELD.search(name):
            yield f"{name}=", value, ""


def _secret_fields(data: Any) -> Iterator[tuple[str, str]]:
    for name, item in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        if isinstance(item, str) and item not in ("", HIDDEN) and _SECRET_FIELD.search(str(name)):
            yield str(name), item
        yield from _secret_fields(item)
