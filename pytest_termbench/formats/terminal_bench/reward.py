"""Reading the reward that a verifier wrote."""

import json
import math
from collections.abc import Mapping, Sequence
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
        """Return the part named `reward`, or else the mean of all."""
        return self.parts.get("reward", fmean(self.parts.values())) if self.parts else None

    def shortfall(self, least: float | Mapping[str, float] | None) -> str | None:
        """Return which part is missing or below its least value, if any is. A bare number is for the part `reward`."""
        limits = {"reward": least} if isinstance(least, int | float) else least or {}
        for name, limit in limits.items():
            if self.parts.get(name, -math.inf) < limit:
                found = f"was {self.parts[name]:g}" if name in self.parts else "was not given"
                return f"`{name}` {found}, and min_reward is {limit:g}"
        return None


def combine(rewards: Sequence[Reward], strategy: str | None) -> Reward:
    """Return the reward of a task from those of the steps that were graded: the last, or the mean of each part."""
    names = dict.fromkeys(name for reward in rewards for name in reward.parts)
    if strategy == "final" or not names:
        return rewards[-1]
    return Reward({name: fmean(reward.parts.get(name, 0.0) for reward in rewards) for name in names})


def read_reward(folder: Tree) -> Reward:
    """Read the reward from a download of the reward folder."""
    name = next((name for name in REWARD_FILES if name in folder.entries), None)
    if name is None:
        return Reward(problem=f"it wrote neither {REWARD_FOLDER}/reward.txt nor {REWARD_FOLDER}/reward.json")
    if folder.entries[name].kind != "file":
        return Reward(problem=f"{REWARD_FOLDER}/{name} is not a regular file")
    return parse_reward(name, text_of(folder.entries[name]))


def parse_reward(name: str, text: str) -> Reward:
    """Parse the text of `reward.txt` or `reward.json`, as `name` says."""
    try:
        parts = json.loads(text) if name.endswith(".json") else {"reward": float(text)}
        # Bounded, so that no sum of them overflows.
        if parts and all(isinstance(number, int | float) and math.fabs(number) < 1e100 for number in parts.values()):
            return Reward({key: float(number) for key, number in parts.items()})
    except (ValueError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = "an object of finite numbers" if name.endswith(".json") else "a finite number"
    return Reward(problem=f"{REWARD_FOLDER}/{name} holds {text[:80]!r}, which is not {wanted}")
