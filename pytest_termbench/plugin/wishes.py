"""What the user wants of this invocation, from the command line, the configuration and a run being resumed."""

import os
import sys
from typing import Any

import pytest

from pytest_termbench.plugin import options as declared
from pytest_termbench.plugin.arguments import TAKEN_SHORT_FLAGS, typed_values
from pytest_termbench.plugin.parsing import build, flag, interpret
from pytest_termbench.plugin.variants import build_variants
from pytest_termbench.values.base import Value
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Caps, Conditions, Gate, Selection, Settings
from pytest_termbench.values.trial import Key


class Wishes(Value):
    """The controller works these out once and sends them to each worker."""

    settings: Settings
    audit: bool = False
    shell: bool = False
    dir: str | None = None
    resume: str | None = None
    upload: str | None = None
    upload_method: str = "POST"
    only: tuple[tuple[str, str], ...] | None = None
    """The packs and ids of the stored run that is resumed or replayed."""
    left_out: tuple[Key, ...] = ()
    """Attempts at those scenarios that it did not select."""
    done: tuple[Key, ...] = ()
    """What a resumed run already has."""


def read_wishes(config: pytest.Config) -> Wishes:
    options = _options(config)
    selection = build(Selection, options, **_pytest_selection(config))
    if "resume" in options:
        from pytest_termbench.plugin.stored import resumed

        settings, stored = resumed(options, selection, config.rootpath)
    elif "replay" in options:
        from pytest_termbench.plugin.stored import replayed

        settings, stored = replayed(options, selection, config.rootpath)
    else:
        stored = {}
        settings = build(
            Settings,
            options,
            variants=build_variants(options, config.rootpath),
            selection=selection,
            conditions=build(Conditions, options),
            caps=build(Caps, options),
            gate=build(Gate, options),
        )
    if "upload" in options:
        from pytest_termbench.reporting.upload import check_upload

        check_upload(options["upload"], options.get("upload_method", "POST"))
    return build(Wishes, options, settings=settings, **stored)


def _options(config: pytest.Config) -> dict[str, Any]:
    typed = interpret(declared.typed(config), config.invocation_params.dir)
    configured = interpret(declared.configured(config), config.rootpath)
    for alone in ("verify_canonical", "audit"):
        others = sorted((declared.NAMES_A_SUBJECT - {alone, "resume"}) & typed.keys())
        if alone in typed and others and (others, typed.get("agent")) != (["agent"], ["reference"]):
            raise InputError(f"{flag(alone)} runs known answers, so it cannot be given with {flag(others[0])}")
    if "resume" in typed and "dir" in typed and typed["dir"] != typed["resume"]:
        raise InputError("--bench-resume continues in the run's own folder, so it cannot be given with --bench-dir")

    if "resume" in typed:
        # The run's own settings stand in for the configuration, which its command line may have overruled.
        overruled = configured.keys() - {"variants", "upload", "upload_method"}
    elif typed.keys() & {"variant", "verify_canonical", "audit", "replay"}:
        overruled = set(declared.NAMES_A_SUBJECT)
    elif typed.keys() & {"model", "agent"}:
        overruled = set(declared.NAMES_A_SUBJECT) - {"model", "agent"}
    else:
        overruled = set()
    options = {key: value for key, value in configured.items() if key not in overruled} | typed
    if "model" in typed and "base_url" not in options and "--base-url" in config.stash.get(TAKEN_SHORT_FLAGS, []):
        options |= _borrowed_url(config)
    return options


def _borrowed_url(config: pytest.Config) -> dict[str, Any]:
    """pytest-base-url owns `--base-url`. Typed beside `--model`, with no other URL in sight, it is meant for us."""
    urls = typed_values(config, "--base-url")
    if not urls:
        return {}
    borrow = not os.environ.get("OPENAI_BASE_URL")
    outcome = "it is taken as the model's URL too" if borrow else "OPENAI_BASE_URL is the model's URL"
    print(f"termbench: another plugin owns --base-url; {outcome}. --bench-base-url is ours alone.", file=sys.stderr)
    return {"base_url": urls} if borrow else {}


def _pytest_selection(config: pytest.Config) -> dict[str, Any]:
    typed_paths = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
    return {
        "paths": [os.path.abspath(config.invocation_params.dir / path) for path in typed_paths],
        "markers": config.option.markexpr,
        "keywords": config.option.keyword,
    }
