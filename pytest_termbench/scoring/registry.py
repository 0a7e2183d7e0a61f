"""Checks by kind: the modules of `scoring.checks`, and the entry point group `termbench.checks`."""

import difflib
import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.schema import key_error, keys_of
from pytest_termbench.support.lookup import load, registered
from pytest_termbench.values.errors import InputError

ANY_CHECK = "termbench-any-check"
"""Marks the places in a JSON Schema where the union of all checks belongs."""

_PACKAGE = "pytest_termbench.scoring.checks"
_SEARCHED_FIRST = ("files", "changes", "probes", "replies", "trace")
"""The modules with the commonest checks. A pack that has no others is spared importing the rest."""


@cache
def kinds() -> Mapping[str, str]:
    """Return import paths by kind. Another distribution's check is not imported until it is used."""
    found = registered("checks")
    for name in _modules():
        found |= _kinds_in(name)
    return found


@cache
def _modules() -> list[str]:
    names = [module.name for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)]
    return list(dict.fromkeys([*_SEARCHED_FIRST, *names]))


@cache
def _kinds_in(name: str) -> dict[str, str]:
    module, package = importlib.import_module(f"{_PACKAGE}.{name}"), vars(importlib.import_module(_PACKAGE))
    # A module such as `files` would hide the function for another distribution's check of that name.
    for each in _modules():
        package.pop(each, None)
    return {
        value.kind: f"{module.__name__}:{attribute}"
        for attribute, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Check) and "kind" in vars(value)
    }


@cache
def _import_path(kind: str) -> str | None:
    """Return where the class of this kind of check is, or None if there is no such kind."""
    return next((found[kind] for found in map(_kinds_in, _modules()) if kind in found), None) or kinds().get(kind)


@cache
def check_class(kind: str) -> type[Check]:
    """Import the class of this kind of check."""
    path = _import_path(kind)
    found = load("check", kind, {kind: path} if path else kinds())
    if not (isinstance(found, type) and issubclass(found, Check) and kind in found.model_fields):
        raise InputError(f"the check {kind!r} must be a subclass of Check with a field named {kind!r}")
    return found


def _parse(data: Any) -> Check:
    if isinstance(data, Check):
        return data
    if not isinstance(data, dict):
        raise ValueError(f"a check is a mapping such as `file: out.txt`; {_choices()}")
    for key in data:
        if _import_path(key):
            model = check_class(key)
            fields = keys_of(model)
            if second := next((other for other in data if other not in fields and _import_path(other)), None):
                raise key_error(second, f"is a second check inside a `{key}` check; begin a new list item with '- '")
            return model.model_validate(data)
    for key in data:
        if close := difflib.get_close_matches(key, kinds(), n=1):
            raise key_error(key, f"unknown check; did you mean {close[0]!r}?")
    raise ValueError(f"no key names a kind of check; {_choices()}")


def _choices() -> str:
    return f"choose from {', '.join(sorted(kinds()))}"


def _decisive(check: Check) -> dict[str, Any]:
    """Return what a check means: not its name, nor a default that was spelt out."""
    return check.model_dump(exclude={"name"}, exclude_defaults=True)


AnyCheck = Annotated[Check, PlainValidator(_parse), PlainSerializer(_decisive), WithJsonSchema({"$comment": ANY_CHECK})]
