"""What a pytest process keeps for us, each thing made on first use."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_termbench.formats.discovery import Finder
from pytest_termbench.values.places import shipped

if TYPE_CHECKING:
    from pytest_termbench.plugin.bench import Bench
    from pytest_termbench.plugin.job import Job

HOW_TO_RUN = "needs a model or an agent: add --model NAME, --agent NAME or --verify-canonical"

FINDER = pytest.StashKey[Finder]()
BENCH: pytest.StashKey[Bench] = pytest.StashKey()
JOB: pytest.StashKey[Job] = pytest.StashKey()


def finder(config: pytest.Config) -> Finder:
    if FINDER not in config.stash:
        config.stash[FINDER] = Finder(config.rootpath)
    return config.stash[FINDER]


def bench(config: pytest.Config) -> Bench:
    """Wake the plugin up, if nothing has yet."""
    if BENCH not in config.stash:
        from pytest_termbench.plugin.startup import start

        config.stash[BENCH] = start(config)
    return config.stash[BENCH]


def only_looks(config: pytest.Config) -> bool:
    """pytest collects but runs nothing, so no model is asked and no run is begun."""
    flags = ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return any(config.getoption(flag, False) for flag in flags)


def marker_name(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")


def markers_asked_for(config: pytest.Config) -> set[str]:
    """The names that `-m` selects, leaving out those that it negates."""
    expression = config.option.markexpr
    if not expression:
        return set()
    wanted = re.sub(r"\bnot\b\s*(\([^)]*\)|[^\s()]+)", " ", expression)
    return {marker_name(word) for word in re.findall(r"[\w.-]+", wanted)} - {"and", "or"}


def shipped_packs_named(config: pytest.Config) -> list[Path]:
    names = markers_asked_for(config)
    return [pack for pack in shipped_packs() if marker_name(pack.name) in names] if names else []


def shipped_packs() -> list[Path]:
    return sorted(path for path in shipped("scenarios").glob("*") if path.is_dir())
