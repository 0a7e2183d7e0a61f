"""What pytest pays before any attempt."""

import re
import shutil
import statistics
from collections.abc import Iterator

from benchmarks.measuring import Row, Setting, pytest_command, timed
from pytest_termbench.values.places import shipped

_PAIRS = 60
_COPIES = 25


def unused_plugin(setting: Setting) -> Iterator[Row]:
    for number in range(10):
        (setting.folder / f"tests/part_{number}").mkdir(parents=True)
        (setting.folder / f"tests/part_{number}/test_{number}.py").write_text("def test_it():\n    assert 1 + 1 == 2\n")
    commands = pytest_command(plugins=("termbench",)), pytest_command(plugins=())
    _, *pairs = ([timed(command, setting.folder) for command in commands] for _ in range(_PAIRS + 1))
    added = statistics.median(used - bare for used, bare in pairs) * 1000
    bare = statistics.median(bare for _, bare in pairs) * 1000
    yield Row(
        "A pytest run that does not use us", f"{added:+.0f} ms", f"{bare:.0f} ms without", None, "< 20 ms", added < 20
    )


def collection(setting: Setting) -> Iterator[Row]:
    """The shipped scenarios, 25 times over."""
    source, pack = shipped("scenarios") / "cli40", setting.folder / "scenarios/many"
    pack.mkdir(parents=True)
    shutil.copy(source / "pack.yaml", pack)
    shutil.copytree(shipped("fixtures") / "cli40", setting.folder / "fixtures/cli40")
    for path in source.glob("cli-*.yaml"):
        for copy in range(_COPIES):
            text = re.sub(r"^id: .*", rf"\g<0>-{copy}", path.read_text(), count=1, flags=re.MULTILINE)
            (pack / f"{path.stem}-{copy}.yaml").write_text(text)
    _, *times = (timed(pytest_command("--collect-only", "--agent=reference"), setting.folder) for _ in range(6))
    seconds = statistics.median(times)
    yield Row("Collecting 1,000 scenarios", f"{seconds:.1f} s", target="< 2 s", met=seconds < 2)
