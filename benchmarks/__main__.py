import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import bench_pack, gate, jobs, pack, page, scale, startup, trials, watching
from benchmarks.measuring import Row, Setting

GROUPS = {
    "trials": trials.measure,
    "instant": pack.instant_model,
    "slow": pack.slow_model,
    "scale": scale.measure,
    "jobs": jobs.measure,
    "watching": watching.measure,
    "history": page.history,
    "unused": startup.unused_plugin,
    "collect": startup.collection,
    "gate": gate.measure,
    "official": bench_pack.agreement,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure the harness's own cost.")
    parser.add_argument("--only", action="append", choices=GROUPS, help="measure only this; repeatable")
    parser.add_argument("--harbor", type=Path, help="Harbor's venv, to measure it in the same run")
    parser.add_argument("--cli40", type=Path, help="a checkout of the CLI-40 Bench Pack, to measure and compare with")
    parser.add_argument("--cli40-image", help="its verifier's image, where that cannot be built")
    options = parser.parse_args()

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(Row.HEADER)
    for name in options.only or GROUPS:
        with tempfile.TemporaryDirectory(prefix="termbench-perf-") as folder:
            harbor, cli40 = (path and path.resolve() for path in (options.harbor, options.cli40))
            for row in GROUPS[name](Setting(Path(folder), harbor, cli40, options.cli40_image)):
                print(row, flush=True)


main()
