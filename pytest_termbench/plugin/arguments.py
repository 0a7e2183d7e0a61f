"""The command line before pytest has finished parsing it."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import pytest

from pytest_termbench.plugin import state
from pytest_termbench.plugin.options import OPTIONS

TAKEN_SHORT_FLAGS = pytest.StashKey[list[str]]()
"""Short flags on the command line that another plugin or a conftest owns."""
_MISLED = pytest.StashKey[bool]()

_SHORT = frozenset(f"--{option.name}" for option in OPTIONS if option.short)
_TAKE_A_VALUE = frozenset(
    f"--{prefix}{option.name}"
    for option in OPTIONS
    if option.kind != "flag"
    for prefix in (("bench-", "") if option.short else ("bench-",))
)


def join_values(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Keep pytest from reading our options' values as test paths, here and in xdist's workers."""
    ours = _TAKE_A_VALUE - _flags_of_others(parser, args)
    typed = list(config.invocation_params.args)
    joined, values = _joined(typed, ours)
    if values:
        config.invocation_params = dataclasses.replace(config.invocation_params, args=tuple(joined))

    here = config.invocation_params.dir.resolve()
    if any(os.path.exists(value) and not Path(value).resolve().is_relative_to(here) for value in values):
        # pytest has already looked for its configuration beside that path, and so lost the project's, gate and all.
        config.stash[_MISLED] = True
        args[:] = ["--noconftest", "--capture=no"]
        config.known_args_namespace = parser.parse_known_args(args)
        return

    joined, values = _joined(args, ours)
    if values:
        config.known_args_namespace.file_or_dir = parser.parse_known_args(joined).file_or_dir


def restart_if_misled(config: pytest.Config) -> int | None:
    if not config.stash.get(_MISLED, False):
        return None
    return pytest.main(list(config.invocation_params.args), config.invocation_params.plugins)


def claim_short_flags(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Rewrite `--model` to `--bench-model`, and so on. Registering them would clash with a conftest loaded later."""
    taken = _flags_of_others(parser, args)
    config.stash[TAKEN_SHORT_FLAGS] = sorted(taken)
    for index, arg in enumerate(args):
        if arg == "--":
            break
        if arg.partition("=")[0] in _SHORT - taken:
            args[index] = "--bench-" + arg.removeprefix("--")


def typed_values(config: pytest.Config, flag: str) -> list[str]:
    """The values of `flag` on the command line itself, whoever owns it."""
    joined, _ = _joined(list(config.invocation_params.args), frozenset([flag]))
    return [arg.removeprefix(f"{flag}=") for arg in joined if arg.startswith(f"{flag}=")]


def blank_opaque_conftests(config: pytest.Config) -> None:
    """pytest imports the conftests near its arguments before it collects, unless their names are already taken."""
    here = config.invocation_params.dir
    anchors = [here, *(here / str(path).partition("::")[0] for path in config.known_args_namespace.file_or_dir)]
    for pattern in config.getini("testpaths"):
        anchors += config.rootpath.glob(pattern) if "*" in pattern else [config.rootpath / pattern]
    for conftest in _conftests_near(anchors):
        if state.finder(config).is_opaque(conftest.parent):
            blank = ModuleType("conftest")
            blank.__file__ = str(conftest)
            config.pluginmanager.register(blank, str(conftest))


def _conftests_near(anchors: Iterable[Path]) -> list[Path]:
    folders: set[Path] = set()
    for anchor in {Path(os.path.abspath(anchor)) for anchor in anchors}:
        folders.update([anchor, *anchor.parents], anchor.glob("test*") if os.path.isdir(anchor) else ())
    return [folder / "conftest.py" for folder in folders if os.path.isfile(folder / "conftest.py")]


def _flags_of_others(parser: pytest.Parser, args: list[str]) -> set[str]:
    """Those of our short flags in `args` that the parser knows, and that are therefore not ours."""
    taken = set()
    for flag in _SHORT.intersection(arg.partition("=")[0] for arg in args):
        try:
            _, unknown = parser.parse_known_and_unknown_args([flag])
        except pytest.UsageError:
            unknown = []  # Its owner wants a value.
        if not unknown:
            taken.add(flag)
    return taken


def _joined(args: list[str], flags: frozenset[str]) -> tuple[list[str], list[str]]:
    """`args` with each of `flags` joined to its value by `=`, and those values."""
    joined: list[str] = []
    values: list[str] = []
    for arg in map(str, args):
        if joined and joined[-1] in flags and not arg.startswith("-"):
            joined[-1] += f"={arg}"
            values.append(arg)
        else:
            joined.append(arg)
    return joined, values
