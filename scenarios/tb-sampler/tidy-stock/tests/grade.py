import json
from pathlib import Path


def holds(path, parse, expected):
    try:
        return parse(Path(path).read_text()) == expected
    except (OSError, ValueError):
        return False


parts = {
    "totals": holds("/app/totals.json", json.loads, {"washer": 13, "bolt, hex": 9, "spring": 3, "rivet": 10}),
    "reorder": holds("/app/reorder.txt", str.splitlines, ["bolt, hex", "spring"]),
}
print(parts)
rewards = {name: int(held) for name, held in parts.items()}
Path("/logs/verifier/reward.json").write_text(json.dumps({"reward": sum(rewards.values()) / 2, **rewards}))
