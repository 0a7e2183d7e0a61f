"""Option values, from text as people type it to what the settings hold."""

import ast
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text_files import read_text
from pytest_termbench.support.validation import problems
from pytest_termbench.values.base import Value
from pytest_termbench.values.errors import InputError
from pytest_termbench.workspace.network.policy import allowed_host
from pytest_termbench.workspace.sidecars import HOST_ACCESS

V = TypeVar("V", bound=Value)

_PATHS = frozenset({"replay", "pilot_binary", "agent_setup", "baseline", "dir", "resume"})


def flag(key: str) -> str:
    return "--bench-" + key.replace("_", "-")


def interpret(options: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Parse what pydantic would not. Relative paths start at `base`."""
    interpreted: dict[str, Any] = {}
    for key, value in options.items():
        try:
            if value == "" or (isinstance(value, list) and "" in value):
                raise ValueError("it is empty; is a variable unset?")
            if key in _PATHS or (key == "registry" and "://" not in value):
                interpreted[key] = str((base / Path(value).expanduser()).resolve())  # reports/latest is about to move.
            elif key == "agent":
                interpreted[key] = _agents(value, base)
            elif key == "system_prompt":
                interpreted[key] = _instructions(base / Path(value).expanduser())
            else:
                interpreted[key] = _PARSERS[key](value) if key in _PARSERS else value
        except (ValueError, TypeError, InputError) as error:
            raise InputError(f"{flag(key)}: {error}") from None
    return interpreted


def build(model: type[V], options: Mapping[str, Any], place: str = "", **fields: Any) -> V:
    """Make `model` from those of `options` that are its fields, naming the option if one is wrong."""
    data = {key: options[key] for key in model.model_fields if key in options} | fields
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        first = problems(error, data)[0]
        key = re.split(r"[.\[]", first.key)[0]
        raise InputError(f"{place}{flag(key)}{first.key.removeprefix(key)}: {first.message}") from None


class _Loader(yaml.SafeLoader):
    """Reads YAML, which is what JSON becomes when a shell eats its quotes, and also all of JSON and a Python dict."""

    def __init__(self, text: str) -> None:
        super().__init__(text.expandtabs())
        self._is_python = text.lstrip().startswith("{'")

    def construct_scalar(self, node: Any) -> str:
        if self._is_python and node.style == "'":
            return str(ast.literal_eval(f"'{node.value}'"))
        # JSON writes a character beyond U+FFFF as two escapes.
        return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?\d+(\.\d+)?[eE][-+]?\d+$"), "-0123456789")
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("None$"), "N")


def _mapping(value: Any) -> dict[str, Any]:
    try:
        value = yaml.load(value, _Loader) if isinstance(value, str) else value
    except (yaml.YAMLError, SyntaxError) as error:
        # The whole message would quote the text, which may hold a key.
        raise ValueError(f"is neither JSON nor YAML: {getattr(error, 'problem', None) or 'a bad character'}") from None
    if not isinstance(value, dict) or any(item is None and ":" in str(key) for key, item in value.items()):
        raise ValueError("must be an object, such as '{\"top_p\": 0.9}'")
    return value


def _price(value: Any) -> Any:
    if isinstance(value, dict) or str(value).startswith("{"):
        return _mapping(value)
    parts = re.split(r"[,/\s]+", value.replace("$", "").strip()) if isinstance(value, str) else value
    if not isinstance(parts, list) or len(parts) not in (2, 3, 4):
        raise ValueError(f"must be IN,OUT[,CACHED[,CACHE_WRITE]] in dollars per million, such as 3,15; not {value!r}")
    return dict(zip(("input", "output", "cached", "cache_write"), parts, strict=False))


def _scaled(units: Mapping[str, int], example: str) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        match = re.fullmatch(r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)", str(value).strip().lower().replace("_", ""))
        if not match or match[2] not in units:
            raise ValueError(f"must be like {example}, not {value!r}")
        return round(float(match[1]) * units[match[2]], 6)

    return parse


def _shard(value: str) -> dict[str, int]:
    match = re.fullmatch(r"(\d+)\s*/\s*(\d+)", value.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"must be I/N with I from 1 to N, such as 2/4; not {value!r}")
    return {"index": int(match[1]), "count": int(match[2])}


def _names(value: Any) -> list[str]:
    """Split values that were repeated, or joined by commas."""
    lines = [value] if isinstance(value, str) else value
    return [name.strip() for line in lines for name in line.split(",") if name.strip()]


def _agents(value: Any, base: Path) -> list[str]:
    """Return names in lower case, classes as they are, and recipe files as absolute paths."""
    agents = []
    for line in [value] if isinstance(value, str) else value:
        # A path may hold a comma.
        for name in [line] if "/" in line and os.path.isfile(base / os.path.expanduser(line)) else _names(line):
            if name.lower().endswith((".yaml", ".yml")) or ("/" in name and ":" not in name):
                agents.append(os.path.abspath(base / os.path.expanduser(name)))
            else:
                agents.append(name if ":" in name else name.lower())
    return agents


def _variables(value: Any) -> list[str]:
    names = _names(value)
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in names):
        # What was typed may well be a secret, so it is not repeated.
        raise ValueError("takes the name of a variable, never its value; export it first")
    return names


def _pairs(value: Any, example: str) -> dict[str, str]:
    if isinstance(value, dict):
        return {str(name): str(item) for name, item in value.items()}
    pairs = [str(line).partition("=") for line in ([value] if isinstance(value, str) else value)]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise ValueError(f"must be like {example}")
    return {name.strip(): item.strip() for name, _, item in pairs}


def _headers(value: Any) -> dict[str, str]:
    headers = _pairs(value, "api-key=AZURE_API_KEY: a header's name, and the variable that holds its value")
    if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in headers):
        raise ValueError("a header's name has no spaces or colons; write NAME=VARIABLE")
    if any(_variables(variable) != [variable] for variable in headers.values()):
        raise ValueError("each header takes the name of one variable")
    return {name.lower(): variable for name, variable in headers.items()}


def _instructions(path: Path) -> str:
    if text := read_text(path).strip():
        return text
    raise ValueError(f"{path} is empty")


def _api(value: Any) -> str:
    from pytest_termbench.providers.registry import APIS

    name, known = str(value).strip().lower(), ["auto", *APIS]
    if name not in known:
        raise ValueError(f"unknown API {name!r}; {suggestion(name, known)}")
    return name


def _host_access(value: Any) -> list[str]:
    names = [name.lower() for name in _names(value)]
    if unknown := [name for name in names if name not in HOST_ACCESS]:
        raise ValueError(f"unknown kind {unknown[0]!r}; {suggestion(unknown[0], HOST_ACCESS)}")
    return names


def _method(value: str) -> str:
    if value.upper() not in ("POST", "PUT"):
        raise ValueError(f"must be POST or PUT, not {value!r}")
    return value.upper()


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "agent_env": _variables,
    "agent_options": _mapping,
    "allow_compose": _host_access,
    "allow_env": _variables,
    "allow_host": lambda value: sorted({allowed_host(name) for name in _names(value)}),
    "api": _api,
    "extra_body": _mapping,
    "header": _headers,
    "label": lambda value: _pairs(value, "prompt=v2"),
    "key_env": lambda value: _variables(value)[0],
    "leave_out": lambda value: sorted(set(_names(value))),
    "max_cost": lambda value: value.strip().removeprefix("$"),
    "max_time": _scaled({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}, "90, 90s, 20m or 2h"),
    "max_total_tokens": _scaled({"": 1, "k": 10**3, "m": 10**6}, "500000, 500k or 2M"),
    "must_pass": _names,
    "price": _price,
    "scenario": _names,
    "shard": _shard,
    "upload_method": _method,
    "variant": _names,
    "variants": _mapping,
    "workspace": lambda value: value if ":" in value else value.strip().lower(),
}
