"""The files in which a verifier gives its reward."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from pytest_termbench.formats.terminal_bench.folders import text_of
from pytest_termbench.values.tree import Tree

REWARD_FOLDER = "/logs/verifier"
REWARD_FILES = ("reward.json", "reward.txt")
"""The first that exists counts."""


@dataclass(frozen=True)
class Reward:
    """Numbers by name, or the reason why there are none."""

    parts: Mapping[str, float] = field(default_factory=dict)
    problem: str = ""

    @property
    def value(self) -> float | None:
        """The part named `reward`, or else the mean of all."""
        return self.parts.get("reward", fmean(self.parts.values())) if self.parts else None


def read_reward(folder: Tree) -> Reward:
    name = next((name for name in REWARD_FILES if name in folder.entries), None)
    if name is None:
        return Reward(problem=f"it wrote neither {REWARD_FOLDER}/reward.txt nor {REWARD_FOLDER}/reward.json")
    if folder.entries[name].kind != "file":
        return Reward(problem=f"{REWARD_FOLDER}/{name} is not a regular file")
    return parse_reward(name, text_of(folder.entries[name]))


def parse_reward(name: str, text: str) -> Reward:
    try:
        parts = json.loads(text) if name.endswith(".json") else {"reward": float(text)}
        # Bounded, so that no sum of them overflows.
        if parts and all(isinstance(number, int | float) and math.fabs(number) < 1e100 for number in parts.values()):
            return Reward({key: float(number) for key, number in parts.items()})
    except (ValueError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = "an object of finite numbers" if name.endswith(".json") else "a finite number"
    return Reward(problem=f"{REWARD_FOLDER}/{name} holds {text[:80]!r}, which is not {wanted}")
