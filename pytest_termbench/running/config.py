"""What the user wants of this invocation: from the command line, the configuration, and a stored run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from pytest_termbench.running.option_values import build, flag
from pytest_termbench.running.resume import StoredScope, settings_to_replay, settings_to_resume
from pytest_termbench.running.variants import build_variants
from pytest_termbench.support.secrets import Secrets
from pytest_termbench.values.base import HostPath, Value
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Caps, Conditions, Gate, Selection, Settings

MOST_JOBS = 2000
_NAME_WHO_WORKS = frozenset({"model", "agent", "variant", "verify_canonical", "audit", "replay", "resume"})


class RunConfig(Value):
    """The settings, which are stored with the run, and what concerns this invocation alone.

    The controller works it out once and sends it to each worker.
    """

    settings: Settings
    audit: bool = False
    shell: bool = False
    jobs: int = Field(default=1, gt=0, le=MOST_JOBS)
    dir: HostPath | None = None
    resume: HostPath | None = None
    upload: str | None = None
    upload_method: str = "POST"
    stored: StoredScope | None = None
    """What the run that is resumed or replayed had selected."""
    unused_gate_options: tuple[str, ...] = ()
    """Those of the configuration in which a resumed run's gate differs from it."""

    def secrets(self) -> Secrets:
        return Secrets.of(self.settings, self.upload)


def make_config(
    typed: Mapping[str, Any], configured: Mapping[str, Any], pytest_selection: Mapping[str, Any], root: Path
) -> RunConfig:
    """Combine the options of the command line and of the configuration, as `interpret` returns them."""
    options = _combined(typed, configured)
    selection = build(Selection, options, **pytest_selection)
    stored, unused = None, []
    if "resume" in options:
        settings, stored = settings_to_resume(options, selection, root, configured)
        options["resume"] = stored.folder
        asked = build(Gate, {key: value for key, value in configured.items() if key not in typed})
        unused = [
            flag(key) for key in sorted(asked.model_fields_set) if getattr(asked, key) != getattr(settings.gate, key)
        ]
    elif "replay" in options:
        settings, stored = settings_to_replay(options, selection, root)
    else:
        settings = build(
            Settings,
            options,
            variants=build_variants(options, root),
            selection=selection,
            conditions=build(Conditions, options),
            caps=build(Caps, options),
            gate=build(Gate, options),
        )
    if options.get("shell") and "jobs" in options:
        if "jobs" in typed and typed["jobs"].strip() != "1":
            raise InputError("--bench-shell needs the terminal, so it cannot be given with --bench-jobs")
        del options["jobs"]
    if "upload" in options:
        from pytest_termbench.reporting.upload import check_upload

        check_upload(options["upload"], options.get("upload_method", "POST"))
    return build(RunConfig, options, settings=settings, stored=stored, unused_gate_options=unused)


def _combined(typed: Mapping[str, Any], configured: Mapping[str, Any]) -> dict[str, Any]:
    for alone in ("verify_canonical", "audit"):
        others = sorted((_NAME_WHO_WORKS - {alone, "resume"}) & typed.keys())
        if alone in typed and others and (others, typed.get("agent")) != (["agent"], ["reference"]):
            raise InputError(f"{flag(alone)} runs known answers, so it cannot be given with {flag(others[0])}")
    if "resume" in typed and "dir" in typed and typed["dir"] != typed["resume"]:
        raise InputError("--bench-resume continues in the run's own folder, so it cannot be given with --bench-dir")

    if "resume" in typed:
        # The run's own settings take the place of the configuration, which its command line may have overruled.
        overruled = configured.keys() - {"variants", "jobs", "upload", "upload_method"}
    elif typed.keys() & {"variant", "verify_canonical", "audit", "replay"}:
        overruled = set(_NAME_WHO_WORKS)
    elif typed.keys() & {"model", "agent"}:
        overruled = set(_NAME_WHO_WORKS) - {"model", "agent"}
    else:
        overruled = set()
    kept = {key: value for key, value in configured.items() if key not in overruled}
    labels = {**kept.get("label", {}), **typed.get("label", {})}
    return {**kept, **typed, "label": labels, "configured_model": configured.get("model", [])}
