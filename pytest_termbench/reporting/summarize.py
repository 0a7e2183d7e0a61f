"""From a run's records to its summary."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pytest_termbench.reporting.files import SUMMARY
from pytest_termbench.reporting.run import Run, load_run, read_value
from pytest_termbench.reporting.stats import compare
from pytest_termbench.reporting.totals import total_effort, total_scenario, total_variant
from pytest_termbench.support.secrets import Secrets
from pytest_termbench.values.record import Record
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.settings import Variant
from pytest_termbench.values.summary import Summary

_Attempts = dict[int, Record | None]


def summarize(run: Run, problems: Sequence[str] = ()) -> Summary:
    """Total a run, leaving its gate unset. `problems` say why the run is not whole."""
    manifest = run.manifest
    planned: dict[tuple[str, str], dict[str, _Attempts]] = defaultdict(lambda: defaultdict(dict))
    for key in sorted(run.planned):
        planned[key.pack, key.variant][key.scenario][key.attempt] = run.records.get(key)

    described = {pack.name: pack for pack in manifest.plan.packs}
    packs = {name: described.get(name) or PackInfo(name=name) for name, _ in sorted(planned)}
    variants = {variant.name: variant for variant in manifest.settings.variants}
    variants |= {name: Variant(name=name) for _, name in sorted(planned) if name not in variants}
    scenarios = {(scenario.pack, scenario.id): scenario for scenario in manifest.plan.scenarios}

    results, efforts = [], []
    for pack, variant in ((pack, variant) for pack in packs for variant in variants if (pack, variant) in planned):
        found = planned[pack, variant]
        totals = [total_scenario(scenarios[pack, name], attempts) for name, attempts in found.items()]
        left_out = tuple(name for its_pack, name in manifest.plan.left_out if its_pack == pack)
        results.append(total_variant(packs[pack], variants[variant], totals).model_copy(update={"left_out": left_out}))
        records = [record for attempts in found.values() for record in attempts.values() if record]
        efforts.append(total_effort(pack, variant, records))

    uncollected = [f"{node or 'a file'} could not be collected" for node in manifest.plan.uncollected]
    problems = [*uncollected, *manifest.problems, *problems]
    secrets = Secrets.of(manifest.settings)
    summary = Summary(
        id=manifest.id,
        started_at=manifest.started_at,
        origin=manifest.origin,
        complete=bool(manifest.plan.keys) and not problems and all(result.complete for result in results),
        problems=secrets.hide_in(tuple(dict.fromkeys(problems))),
        settings=secrets.hide_in(manifest.settings.model_dump()),
        versions=manifest.versions,
        agents=secrets.hide_in(manifest.agents),
        packs=packs,
        results=tuple(results),
        efforts=tuple(efforts),
    )
    rankings = [summary.ranking(pack) for pack in packs]
    comparisons = [compare(packs[best.pack], best, other) for best, *others in rankings for other in others]
    return summary.model_copy(update={"comparisons": tuple(comparisons)})


def load_summary(path: Path) -> Summary:
    """Read a summary file under any name, or a run's folder. A run that never concluded is totalled as it stands."""
    if path.is_file():
        return read_value(Summary, path)
    if (path / SUMMARY).is_file():
        return read_value(Summary, path / SUMMARY)
    return summarize(load_run(path))
