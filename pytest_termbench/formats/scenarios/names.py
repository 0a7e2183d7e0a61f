"""Which files are scenarios. Every pytest run imports this, so it imports nothing of ours."""

import os
from pathlib import Path

PACK_FILE = "pack.yaml"
SCENARIO_ENDINGS = (".scenario.yaml", ".scenario.yml")


def is_scenario(path: Path) -> bool:
    name = path.name.lower()
    if not name.endswith((".yaml", ".yml")) or name == PACK_FILE or name.startswith("."):
        return False
    return (name.endswith(SCENARIO_ENDINGS) or os.path.isfile(path.parent / PACK_FILE)) and not os.path.isdir(path)
