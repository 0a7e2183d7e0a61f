"""Finding a Bench Pack's scenarios. The protocol leaves routes and totals to each pack, and we know CLI-40's."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pytest_termbench.formats.bench_pack.manifest import container_of, read_json, read_manifest, version_numbers
from pytest_termbench.formats.bench_pack.task import BenchPack, BenchPackTask, ScenarioEntry
from pytest_termbench.formats.bench_pack.verifier import VerifierPool
from pytest_termbench.formats.layouts import BENCH_PACK_FILE
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.scenario import Category, PackInfo
from pytest_termbench.workspace.cache import content_key, key

_KNOWN_PACK, _KNOWN_MAJOR = "cli-40", 1
_WEIGHTS = {"A": 10, "B": 10, "C": 15, "D": 10, "E": 20, "F": 15, "G": 10, "H": 10}
_GRADER = "verification"


class BenchPackFormat:
    def __init__(self) -> None:
        self._verifiers = ExitStack()

    def load(self, path: Path) -> Sequence[BenchPackTask] | None:
        if not (path / BENCH_PACK_FILE).is_file():
            return None
        manifest = read_manifest(path)
        if (manifest.id, version_numbers(manifest.version)[0]) != (_KNOWN_PACK, _KNOWN_MAJOR):
            problem = (
                f"the verifier routes of {manifest.id} {manifest.version} are not known. Each Bench Pack has its own, "
                f"and only those of {_KNOWN_PACK} {_KNOWN_MAJOR}.x are supported"
            )
            raise InputError.at(path / BENCH_PACK_FILE, None, "id", problem)
        verifiers = VerifierPool(path, container_of(manifest, path))
        self._verifiers.callback(verifiers.close)

        listing = path / _GRADER / "scenario-data.json"
        entries = read_json(list[ScenarioEntry], listing)
        info = PackInfo(
            name=f"benchlocal-{manifest.id}",
            title=f"{manifest.name} (Bench Pack)",
            version=manifest.version,
            categories=_categories(entries, listing),
            total="rounded",
        )
        digest = key(content_key(path / _GRADER), manifest.sampling_defaults)
        pack = BenchPack(info, listing, digest, manifest.sampling_defaults, verifiers)
        return [BenchPackTask(pack, entry) for entry in entries]

    def close(self) -> None:
        self._verifiers.close()


def _categories(entries: list[ScenarioEntry], listing: Path) -> dict[str, Category]:
    ids = [entry.id for entry in entries]
    if not ids:
        raise InputError.at(listing, None, None, "lists no scenario")
    for entry in entries:
        if entry.category_id not in _WEIGHTS:
            raise InputError.at(listing, None, entry.id, f"the weight of category {entry.category_id!r} is not known")
        if ids.count(entry.id) > 1:
            raise InputError.at(listing, None, entry.id, "this id is given more than once")
    return {entry.category_id: Category(title=entry.category, weight=_WEIGHTS[entry.category_id]) for entry in entries}
