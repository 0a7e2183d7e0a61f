"""Describes all that the installed pytest-termbench offers, by its public names alone, so it runs on any release.

`python tests/support/surface.py > tests/stored/VERSION/surface.json` records a release.
"""

import ast
import contextlib
import dataclasses
import enum
import importlib.machinery
import inspect
import io
import json
import re
import sys
import types
import typing
from importlib.metadata import entry_points

import pydantic

import pytest_termbench


def is_ours(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("pytest_termbench.")


def names_for_type_checkers(module):
    """A module's globals, with what it imports only under TYPE_CHECKING."""
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(node.body, []), module.__name__, "exec"), names)
    return names


def annotations(thing):
    """Yield the annotations of a function, or of a class's public fields, methods and constructor."""
    if inspect.isfunction(thing):
        function = inspect.unwrap(thing)
        if function.__module__.startswith("pytest_termbench."):
            yield from typing.get_type_hints(function, names_for_type_checkers(inspect.getmodule(function))).values()
    for base in filter(is_ours, getattr(thing, "__mro__", ())):
        names = names_for_type_checkers(inspect.getmodule(base))
        for name, annotation in inspect.get_annotations(base, globals=names, eval_str=True).items():
            yield annotation if not name.startswith("_") else None
        for name, member in vars(base).items():
            # Only the fixtures make these.
            if not name.startswith("_") or (name == "__init__" and not base.__name__.endswith(("Handle", "Work"))):
                inner = [getattr(member, part, None) for part in ("fget", "func", "__func__")]
                yield from annotations(next(filter(inspect.isfunction, [member, *inner]), None))


def classes_in(annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        arguments = arguments[:1]
    yield from filter(is_ours, [origin or annotation, getattr(annotation, "__bound__", None)])
    for argument in annotation if isinstance(annotation, list) else arguments:
        yield from classes_in(argument)


def shown(default):
    """Return a default as text that holds no address, and no field that a later release may add."""
    if isinstance(default, enum.Enum):
        return repr(default.value)
    if isinstance(default, set | frozenset) and len(default) > 1:  # Its order differs from process to process.
        return f"{type(default).__name__}({sorted(default)})"
    return type(default).__name__ if is_ours(type(default)) else repr(default)


def parameters(function):
    """Return each parameter as its name, how it is passed, and its default or None."""
    return [
        [each.name, each.kind.name.lower(), None if each.default is each.empty else shown(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def model_fields(model):
    return [
        [name, "keyword_only", None if field.is_required() else shown(field.get_default(call_default_factory=True))]
        for name, field in model.model_fields.items()
    ]


def describe_class(cls):
    members = {}
    for base in reversed([base for base in cls.__mro__ if is_ours(base)]):
        assigned = re.findall(r"self\.(\w+)(?=(?:: [^=\n]+|(?:, self\.\w+)*) = )", inspect.getsource(base))
        for name in [*assigned, *inspect.get_annotations(base), *vars(base)]:
            member = inspect.getattr_static(cls, name, None)
            if name in ("__enter__", "__exit__") or not name.startswith(("_", "model_")):
                is_method = inspect.isfunction(getattr(member, "__func__", member))
                members[name] = {"call": parameters(getattr(cls, name))} if is_method else {}
    bases = {base.__name__: {} for base in cls.__mro__[1:] if issubclass(base, BaseException)}
    described = {"members": members, "bases": bases}
    if issubclass(cls, pydantic.BaseModel):
        described["call"] = model_fields(cls)
    elif dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        described["call"] = parameters(cls)
    elif inspect.isfunction(vars(cls).get("__init__")) and not cls.__name__.endswith(("Handle", "Work")):
        described["call"] = parameters(cls.__init__)
    return described


def describe(thing):
    if is_ours(thing):
        return describe_class(thing)
    return {"call": parameters(thing)} if inspect.isfunction(thing) else {}


def reachable_classes(things):
    """Return the classes that a program can get hold of through `things`, by name."""
    found, pending = {}, list(things)
    while pending:
        for used in (used for annotation in annotations(pending.pop()) for used in classes_in(annotation)):
            if used.__name__ not in found:
                found[used.__name__] = used
                pending.append(used)
    return found


def checks():
    """Return each function of `checks` with the keys that it takes, and their defaults."""
    subjects = {
        "any_of": [{"absent": "a"}],
        "all_of": [{"absent": "a"}],
        "verdict": "done",
        "must_ask": True,
        "max_questions": 0,
    }
    needed = {"tree": {"same_as": "a"}, "edit_size": {"max_lines": 1}}
    found = {"budget": describe(pytest_termbench.checks.budget)}
    for kind in set(dir(pytest_termbench.checks)) - {"budget"}:
        check = getattr(pytest_termbench.checks, kind)(subjects.get(kind, "a"), **needed.get(kind, {}))
        found[kind] = {"call": model_fields(type(check))}
    return found


class OptionRecorder:
    """A stand-in for pytest's parser."""

    def __init__(self):
        self.options, self.ini = {}, {}

    def getgroup(self, *_):
        return self

    def addoption(self, flag, *, dest, action="store", **_):
        self.options[flag] = {"is": f"{action} in {dest}"}

    def addini(self, name, _, type="string", **__):
        self.ini[name] = {"is": type}


def commands():
    (entry,) = entry_points(group="console_scripts", name="termbench")

    def printed(*args):
        with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
            entry.load()(list(args))
        return output.getvalue()

    def flags(command):
        usage = printed(command, "--help").partition("\n\n")[0]
        found = re.findall(r"(?<![\w-])(--?[a-z][\w-]*)( [A-Z{])?", usage)
        return {flag: {"is": "with a value" if value else "alone"} for flag, value in found}

    names = re.findall(r"(?m)^    ([a-z]+) ", printed("--help"))
    keys = {kind: json.loads(printed("schema", kind))["properties"] for kind in ("scenario", "pack")}
    return {name: flags(name) for name in names}, {kind: {key: {} for key in keys[kind]} for kind in keys}


class StandInHarbor:
    """Makes up any module of Harbor, with a class for any name, so that our agent for it can be looked at."""

    def find_spec(self, name, *_):
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name.split(".")[0] == "harbor" else None

    def create_module(self, spec):
        return types.ModuleType(spec.name)

    def exec_module(self, module):
        def make_up(name):
            if not name[0].isupper():
                raise AttributeError(name)
            return type(name, (), {"__init__": lambda self, **_: None})

        module.__getattr__ = make_up


def surface():
    exported = {name: getattr(pytest_termbench, name) for name in pytest_termbench.__all__}
    server = pytest_termbench.scripted_server
    (plugin,) = (entry.load() for entry in entry_points(group="pytest11", name="termbench"))
    plugin.pytest_addoption(recorder := OptionRecorder())
    fixtures = [name for name, value in vars(plugin).items() if "Fixture" in type(value).__name__]
    sys.meta_path.insert(0, StandInHarbor())
    flags, keys = commands()
    return {
        "exports": {name: {} for name in exported},
        "names": {
            name: describe(thing) for name, thing in {**reachable_classes(exported.values()), **exported}.items()
        },
        "checks": checks(),
        "scripted_server": {name: describe(getattr(server, name)) for name in server.__all__},
        "harbor": {"PilotAgent": describe(importlib.import_module("pytest_termbench.harbor").PilotAgent)},
        # The other fixtures are for the plugin's own use.
        "fixtures": {name: {} for name in fixtures if name.endswith(("workspace", "agent"))},
        "options": recorder.options,
        "ini": recorder.ini,
        "commands": flags,
        "file keys": keys,
    }


def lines(node, place=()):
    """Yield one pair for each thing that is offered: where it is, and how it is called."""
    for key, value in sorted(node.items()):
        if key == "call" and isinstance(value, list):
            yield " ".join(place) + "()", value
        elif isinstance(value, dict):
            if not value and key not in ("members", "bases"):
                yield " ".join((*place, key)), None
            yield from lines(value, place if key == "members" else (*place, key))
        else:
            yield " ".join(place), value


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in lines(surface())) + "\n}")
