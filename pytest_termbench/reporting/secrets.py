"""The last guard that keeps keys out of reports. Workspaces never get one, but a server may echo it in an error."""

import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from pytest_termbench.values.settings import Settings

HIDDEN = "[redacted]"
UPLOAD_TOKEN = "TERMBENCH_UPLOAD_TOKEN"

_USUAL = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", UPLOAD_TOKEN)
_URL_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")
_SECRET_NAME = re.compile("key|token|secret|password|credential", re.IGNORECASE)
_IN_URL = re.compile(
    r"://(?:[^/:@]*:)?([^/]+)@|[?&][\w-]*(?:key|token|secret|password|sig)[\w-]*=([^&#]+)", re.IGNORECASE
)
# Local servers take any key, so people set words such as "ollama" or "not-needed". Hiding those would garble text.
_PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z_-]{0,11}")


class Secrets:
    """The keys that a run with these settings may meet."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        passed = [*settings.allow_env, *(name for variant in settings.variants for name in variant.agent_env)]
        names = [*_USUAL, *filter(_SECRET_NAME.search, passed), *(each.key_env or "" for each in settings.variants)]
        values = {os.environ.get(name, "").strip() for name in names if name}
        urls = [*map(os.environ.get, _URL_VARIABLES), *(variant.base_url for variant in settings.variants)]
        values.update(_in_urls(filter(None, [*urls, *settings.selection.dataset, settings.selection.registry])))
        self._values = sorted((each for each in values if not _PLACEHOLDER.fullmatch(each)), key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return text

    def hide_in(self, data: Any) -> Any:
        """The same for every text in JSON-like data."""
        if not self._values:
            return data
        if isinstance(data, str):
            return self.hide(data)
        if isinstance(data, dict):
            return {self.hide_in(key): self.hide_in(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return [self.hide_in(item) for item in data]
        return data


def _in_urls(urls: Iterable[str]) -> list[str]:
    found = [match[1] or match[2] for url in urls for match in _IN_URL.finditer(url)]
    return [*found, *map(unquote, found)]
