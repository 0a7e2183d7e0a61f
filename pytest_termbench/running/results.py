"""A run's results, from the opening of its folder to its summary."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.gate import check_gate, needs_another_round
from pytest_termbench.reporting.journal import Journal
from pytest_termbench.reporting.progress import RunningScore
from pytest_termbench.reporting.run import Run, load_run
from pytest_termbench.running.config import RunConfig
from pytest_termbench.running.origin import find_origin
from pytest_termbench.running.resume import resumed_manifest
from pytest_termbench.values.manifest import Manifest
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.stop import OF_THE_SCENARIO, Stop
from pytest_termbench.values.summary import Summary
from pytest_termbench.values.trial import Key, attempts_per_round


class Results:
    """Holds the folder's lock, and one record for each planned attempt. Safe to use from any thread."""

    def __init__(self, run_config: RunConfig, manifest: Manifest, mended: Collection[str], here: Path) -> None:
        """Open the folder. Raise `TermbenchError` if it cannot be written, or if the gate could never be decided."""
        self._lock = threading.RLock()
        self._records: dict[Key, Record] = {}
        if run_config.resume:
            # Read under the lock: another process may have added results since this one started.
            self.journal = Journal(Path(run_config.resume))
            with self.journal.closed_on_error():
                stored = load_run(self.journal.folder)
                manifest = resumed_manifest(stored, manifest, mended)
                check_gate(manifest)
                self.journal.resume(manifest)
            self._records.update((key, stored.records[key]) for key in manifest.plan.keys if key in stored.records)
        else:
            manifest = manifest.model_copy(update={"origin": find_origin(here)})
            check_gate(manifest)
            folder = Path(run_config.dir) if run_config.dir else None
            self.journal = Journal.create(folder, manifest, reports=here / "reports")
        self.run = Run(self.journal.folder, manifest, self._records)
        self._per_round = {
            (one.pack, one.id): attempts_per_round(one, manifest.settings) for one in manifest.plan.scenarios
        }
        self._running = self._running_score()

    @property
    def rounds(self) -> int:
        return self.run.manifest.settings.attempts

    def round_of(self, key: Key) -> int:
        return (key.attempt - 1) // self._per_round.get(key[:2], 1) + 1

    def has_score(self, key: Key) -> bool:
        with self._lock:
            return key in self._records and self._records[key].is_scored

    def add(self, record: Record, transcript: Transcript) -> None:
        """Store a result. It may replace an error, and never a score."""
        with self._lock:
            if not self.has_score(record.key):
                self._records[record.key] = self.journal.add(record, transcript)
                self._running.add(record)

    def add_crash(self, key: Key, message: str) -> None:
        """Record the attempt that a worker died in, unless its result had already arrived."""
        manifest = self.run.manifest
        if key not in manifest.plan.keys:
            return
        scenario = next(one for one in manifest.plan.scenarios if (one.pack, one.id) == key[:2])
        variant = next(one for one in manifest.settings.variants if one.name == key.variant)
        record = Record(
            **key._asdict(),
            agent=variant.agent,
            model=variant.model,
            status="error",
            stop_reason=Stop.WORKER_CRASHED,
            error=f"{message}; run it again with --bench-resume",
            category=scenario.category,
            digest=scenario.digest,
        )
        self.add(record, Transcript())

    def add_problem(self, problem: str) -> None:
        """Store a reason why the run is not whole that no resuming can mend."""
        with self._lock:
            self._store(self.run.manifest.model_copy(update={"problems": (*self.run.manifest.problems, problem)}))

    def needs_another_round(self) -> bool:
        """Return True if every planned attempt has a record, and the gate asks for more."""
        with self._lock:
            has_all = all(key in self._records for key in self.run.planned)
            return has_all and self.rounds < self.run.manifest.settings.most_attempts and needs_another_round(self.run)

    def add_round(self) -> None:
        """Plan one more attempt at each scenario. The run owes them from now on, also after a kill."""
        with self._lock:
            manifest, number = self.run.manifest, self.rounds + 1
            settings = manifest.settings.model_copy(update={"attempts": number})
            self._store(manifest.model_copy(update={"settings": settings, "plan": manifest.plan.with_rounds([number])}))
            self._running = self._running_score()

    def progress(self) -> str:
        with self._lock:
            return self._running.line()

    def all_passed(self) -> bool:
        """Return True if each planned attempt's test passed, in this invocation or an earlier one."""
        least = 100 if self.run.manifest.settings.verify_canonical else 0
        records = [self._records.get(key) for key in self.run.planned]
        return all(
            each and each.status == "pass" and each.score is not None and each.score >= least for each in records
        )

    def unfinished(self) -> int:
        """Count the attempts that have no score, but for those that were refused, and would be again."""
        refused = set(self.refused())
        return sum(not self.has_score(key) and key not in refused for key in self.run.planned)

    def refused(self) -> list[Key]:
        records = filter(None, map(self._records.get, self.run.planned))
        return [record.key for record in records if (record.status, record.stop_reason) == ("error", Stop.UNSUPPORTED)]

    def suspects(self) -> set[str]:
        """Return the scenarios that had only errors of their own kind, such as a failed build, where others scored."""
        records = list(filter(None, map(self._records.get, self.run.planned)))
        scored = {record.scenario for record in records if record.is_scored}
        failed = {each.scenario for each in records if each.status == "error" and each.stop_reason in OF_THE_SCENARIO}
        return failed - scored if scored else set()

    def conclude(self, problems: Sequence[str]) -> Summary:
        """Write the reports, and release the folder."""
        with self._lock:
            try:
                return conclude(self.run, problems=problems)
            finally:
                self.journal.close()

    def _store(self, manifest: Manifest) -> None:
        self.journal.write_manifest(manifest)
        self.run = replace(self.run, manifest=manifest)

    def _running_score(self) -> RunningScore:
        running = RunningScore(self.run.manifest.plan.model_copy(update={"keys": self.run.planned}))
        for record in self._records.values():
            if record.is_scored:
                running.add(record)
        return running
