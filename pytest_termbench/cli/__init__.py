"""`termbench`: what is done between runs. Each command imports what it needs, so that all start quickly."""

from __future__ import annotations

import argparse
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_termbench.cli import doctor, kubernetes, listing, trying
from pytest_termbench.cli.output import cleaned, hide_secrets_of, print_json, print_lines, say
from pytest_termbench.reporting.lines import Line
from pytest_termbench.values.errors import InputError, TermbenchError

if TYPE_CHECKING:
    from argparse import Namespace

    from pytest_termbench.reporting.run import Run
    from pytest_termbench.values.settings import Gate
    from pytest_termbench.values.summary import Summary

_FAILED = 2
"""As argparse exits. 1 and 3 are the gate's."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    try:
        with cleaned(argv):
            arguments, unknown = _parser().parse_known_args(argv)
            if unknown:  # With the usage of the command, and not that of the whole program.
                arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
            return _run(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130


def _run(arguments: Namespace) -> int:
    try:
        return arguments.command(arguments) or 0
    except BrokenPipeError:
        raise
    except (TermbenchError, OSError) as error:
        sys.stdout.flush()  # Or in a log the error would come before what led to it.
        print(f"termbench: {error}", file=sys.stderr)
    except Exception:  # Python's own traceback would not be cleaned, and its status of 1 would read as a missed gate.
        traceback.print_exc()
    return _FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="termbench",
        description="What is done between runs. To run scenarios: pytest -m cli40 --model NAME",
        epilog="RUN is a run's folder, such as reports/latest.",
    )
    parser.add_argument("--version", action="version", version=f"pytest-termbench {version('pytest-termbench')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, action: Callable[[Namespace], int | None]) -> Callable[..., object]:
        sub = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(command=action, parser=sub)
        return sub.add_argument

    listing.add_arguments(command("list", listing.run))
    add = command("new", _new)
    add("path", metavar="PATH", type=Path)
    trying.add_arguments(command("try", trying.run))
    add = command("schema", _schema)
    add("kind", nargs="?", choices=["scenario", "pack", "recipe"], default="scenario")
    doctor.add_arguments(command("doctor", doctor.run))
    kubernetes.add_arguments(command("kubernetes", kubernetes.run))

    add = command("show", _show)
    add("run", metavar="RUN", type=Path, nargs="?", default=Path("reports/latest"))
    add("scenario", metavar="SCENARIO", nargs="?", help="an id or a glob")
    add = command("compare", _compare)
    add("before", metavar="A", type=Path, help="the earlier run, or its summary")
    add("after", metavar="B", type=Path, help="the later one")
    add("--compare-open-book", "--bench-compare-open-book", action="store_true", help="even if only one is open-book")
    add = command("analyze", _analyze)
    add("run", metavar="RUN", type=Path, nargs="?", default=Path("reports/latest"))

    add = command("history", _history)
    add("folder", metavar="FOLDER", type=Path, nargs="?", default=Path("reports"), help="default: reports")
    add("--label", "--bench-label", action="append", default=[], metavar="KEY=VALUE", help="only runs with this label")
    add("--branch", metavar="NAME", help="only runs on this branch")
    add("--json", action="store_true", help="print JSON, and write a page only if --html is given")
    add("--html", metavar="FILE", type=Path, help="the page to write; default: FOLDER/history.html")

    add = command("merge", _merge)
    add("runs", metavar="RUN", nargs="+", type=Path)
    add("--dir", "--bench-dir", type=Path, help="the merged run's folder; default: a new one under reports/")
    add("--fail-under", "--bench-fail-under", action="append", metavar="[NAME=]SCORE", help="a least score")
    add("--must-pass", "--bench-must-pass", action="append", metavar="SCENARIO", help="an id or a glob")
    add("--baseline", "--bench-baseline", metavar="RUN", help="an earlier run, or its summary")
    add("--tolerance", "--bench-tolerance", type=float, metavar="POINTS", help="the drop that is allowed")
    add("--baseline-variant", "--bench-baseline-variant", metavar="NAME", help="compare the other variants with it")
    significant = "count only a drop beyond the noise between attempts"
    add("--significant", "--bench-significant", action="store_const", const=True, help=significant)
    add("--compare-open-book", "--bench-compare-open-book", action="store_const", const=True, help="as in compare")
    add = command("upload", _upload)
    add("run", metavar="RUN", type=Path)
    add("url", metavar="URL", nargs="?", help="default: TERMBENCH_UPLOAD_URL; the token is TERMBENCH_UPLOAD_TOKEN")
    add("--method", "--bench-upload-method", type=str.upper, choices=["POST", "PUT"], default="POST")

    for name, action, source in (("export", _export, "RUN"), ("import", _import, "JOB")):
        add = command(name, action)
        add("--harbor", metavar=source, type=Path, required=True)
        add("--dir", "--bench-dir", type=Path, help="the folder to write")
    return parser


def _load_run(path: Path) -> Run:
    from pytest_termbench.reporting.run import load_run

    run = load_run(path)
    hide_secrets_of(run.manifest.settings)
    return run


def _load_summary(path: Path) -> Summary:
    from pytest_termbench.reporting.summarize import load_summary

    summary = load_summary(path)
    hide_secrets_of(summary.settings)
    return summary


def _new(arguments: Namespace) -> None:
    """write a scenario or a pack to start from"""
    from pytest_termbench.formats.scenarios.authoring import scaffold

    written = scaffold(arguments.path)
    for path in written:
        say(f"Wrote {path}")
    say(f"Try it: pytest {written[-1]} --bench-audit")


def _schema(arguments: Namespace) -> None:
    """print the JSON Schema of a scenario, a pack or a recipe, for editors"""
    from pytest_termbench.formats.scenarios.authoring import json_schema

    print_json(json_schema(arguments.kind))


def _show(arguments: Namespace) -> None:
    """print a run's scores, or a scenario's transcripts"""
    from pytest_termbench.reporting import views

    if arguments.scenario:
        print_lines(views.show_scenario(_load_run(arguments.run), arguments.scenario))
    else:
        print_lines(views.show_run(_load_summary(arguments.run)))


def _compare(arguments: Namespace) -> None:
    """print what changed from one run to another"""
    from pytest_termbench.reporting import views

    before, after = map(_load_summary, (arguments.before, arguments.after))
    print_lines(views.show_comparison(before, after, compare_open_book=arguments.compare_open_book))


def _analyze(arguments: Namespace) -> None:
    """group a run's failures by cause"""
    from pytest_termbench.reporting import views

    print_lines(views.show_analysis(_load_run(arguments.run)))


def _history(arguments: Namespace) -> None:
    """follow scores, cost and failures over a folder of runs"""
    from pytest_termbench.reporting.history import page, reading, text, trends

    history = trends.build_history(arguments.folder, reading.Filter.parse(arguments.label, arguments.branch))
    if arguments.json:
        print_json(text.as_json(history))
        if arguments.html:
            page.write_history_page(history, arguments.html)
        return
    path = arguments.html or arguments.folder / page.HISTORY_PAGE
    try:  # First, as a reader such as `head` may not wait for the end.
        page.write_history_page(history, path)
        note = Line(f"Page: {path}")
    except TermbenchError as error:
        if arguments.html:
            raise
        note = Line(f"No page: {error}", "warn")
    print_lines([*text.show_history(history), note])


def _merge(arguments: Namespace) -> int:
    """join shards into one run, and decide its gate"""
    from pytest_termbench.reporting import merge, terminal

    shards = [_load_run(path) for path in arguments.runs]
    folder, summary = merge.merge(shards, arguments.dir, _gate(arguments, merge.shards_gate(shards)))
    print_lines([*terminal.scoreboard(summary), Line()])
    say(f"Merged into {folder}")
    return summary.gate.exit_code if summary.gate else 0 if summary.complete else 3


def _gate(arguments: Namespace, stored: Gate) -> Gate:
    """Return the shards' own gate, but for the options that are given now."""
    given = {
        name: value
        for name, value in vars(arguments).items()
        if name in type(stored).model_fields and value is not None
    }
    if not 0 <= given.get("tolerance", 0) <= 100:
        raise InputError("--tolerance must be a number of points from 0 to 100")
    if given.get("baseline"):
        given["baseline"] = str(Path(given["baseline"]).resolve())
    return stored.model_validate(stored.model_dump() | given)


def _upload(arguments: Namespace) -> None:
    """send a run's summary.json to a server"""
    from pytest_termbench.reporting.upload import upload

    url = arguments.url or os.environ.get("TERMBENCH_UPLOAD_URL")
    if not url:
        raise InputError("say where to send it: termbench upload RUN URL, or set TERMBENCH_UPLOAD_URL")
    say(upload(arguments.run, url, method=arguments.method))


def _export(arguments: Namespace) -> None:
    """write a run as a Harbor job folder"""
    from pytest_termbench.harbor import jobs

    source = _load_run(arguments.harbor)
    say(f"Wrote {jobs.export_job(source, arguments.dir or Path('jobs') / source.folder.name)}")


def _import(arguments: Namespace) -> None:
    """turn a Harbor job folder into a run"""
    from pytest_termbench.harbor import jobs

    say(f"Wrote {jobs.import_job(arguments.harbor, arguments.dir)}")
