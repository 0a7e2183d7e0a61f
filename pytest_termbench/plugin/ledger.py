"""A run's life on the controller: its folder opened, each result kept, and the conclusion drawn."""

from pathlib import Path

from pytest_termbench.plugin.preflight import Announcement
from pytest_termbench.plugin.wishes import Wishes
from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.gate import check_gate
from pytest_termbench.reporting.journal import Journal
from pytest_termbench.reporting.progress import RunningScore
from pytest_termbench.reporting.run import Run, load_run
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.summary import Summary
from pytest_termbench.values.trial import Key


class Ledger:
    def __init__(self, announcement: Announcement, wishes: Wishes, reports: Path) -> None:
        """Raises `TermbenchError` if the gate cannot be decided or the folder cannot be written."""
        self.keys = announcement.keys
        self.manifest = announcement.manifest
        self.earlier: list[Record] = []
        """What a resumed run already held."""
        if wishes.resume:
            from pytest_termbench.plugin.stored import continued

            stored = load_run(Path(wishes.resume))
            self.manifest = continued(stored.manifest, self.manifest)
            self.earlier = list(stored.records.values())
        check_gate(self.manifest)
        if wishes.resume:
            self.journal = Journal.reopen(Path(wishes.resume), self.manifest)
        else:
            self.journal = Journal.create(Path(wishes.dir) if wishes.dir else None, self.manifest, reports=reports)
        self._records: dict[Key, Record] = {record.key: record for record in self.earlier}
        self._run = Run(self.journal.folder, self.manifest, self._records)
        self.running = RunningScore(self.manifest.plan.model_copy(update={"keys": self._run.planned}))
        for record in self.earlier:
            if record.status != "error":
                self.running.add(record)

    def add(self, record: Record, transcript: Transcript) -> None:
        self._records[record.key] = self.journal.add(record, transcript)
        self.running.add(record)

    def add_crash(self, key: Key, message: str) -> None:
        """Record the attempt that a worker died in, unless its result had already arrived."""
        if key in self._records and self._records[key].status != "error":
            return
        scenario = next(one for one in self.manifest.plan.scenarios if (one.pack, one.id) == key[:2])
        variant = next(one for one in self.manifest.settings.variants if one.name == key.variant)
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

    @property
    def all_passed(self) -> bool:
        return all(key in self._records and self._records[key].status == "pass" for key in self._run.planned)

    @property
    def unfinished(self) -> int:
        return sum(key not in self._records or self._records[key].status == "error" for key in self._run.planned)

    def conclude(self, problems: list[str]) -> Summary:
        try:
            return conclude(self._run, problems=problems)
        finally:
            self.journal.close()
