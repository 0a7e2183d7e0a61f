import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from pytest_termbench.reporting.conclude import assess, conclude
from pytest_termbench.reporting.costs import dollars
from pytest_termbench.reporting.page import details
from pytest_termbench.reporting.page.plot import plot_costs
from pytest_termbench.values.attempt import Attempt, Call, Step
from pytest_termbench.values.record import Transcript
from tests.support import runs
from tests.support.histories import add_run, run_on


def page_of(run):
    conclude(run)
    return run.folder / "report.html"


def embedded(path):
    return [
        json.loads(text)
        for text in re.findall(r'<script type="application/json"[^>]*>(.*?)</script>', path.read_text())
    ]


def test_efficiency_counts_only_where_it_was_measured_and_points_were_earned(tmp_path):
    run = runs.in_memory({"v": {"A-1": [100, 100, 0]}})
    unmeasured, *others = run.records.values()
    records = [unmeasured.model_copy(update={"efficiency": None}), *others]

    page = page_of(runs.store(tmp_path, run.manifest, [(each, runs.transcript()) for each in records]))

    assert "counts in 1/3" in page.read_text()


def test_long_transcripts_are_shortened_to_fit_but_keep_their_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(details, "PAGE_BUDGET", 20_000)
    steps = [Step(source="agent", text=f"step {n}", calls=[Call(id="1", stdout="x" * 9000)]) for n in range(200)]
    run = runs.in_memory({"v": {"A-1": [0, 0]}})
    run = runs.store(
        tmp_path, run.manifest, [(each, Transcript(attempt=Attempt(steps=steps))) for each in run.records.values()]
    )
    attempts = embedded(page_of(run))
    assert len(json.dumps(attempts, separators=",:", ensure_ascii=False)) <= 20_010
    assert [(each["steps"][0]["text"], each["steps"][-1]["text"]) for each in attempts] == [("step 0", "step 199")] * 2


def test_a_lost_trace_does_not_lose_the_report(tmp_path):
    run = runs.on_disk(tmp_path, {"v": {"A-1": 0}})
    shutil.rmtree(tmp_path / "traces")
    (attempt,) = embedded(page_of(run))
    assert "cannot read the trace" in attempt["logs"]["No transcript"]


def test_an_empty_run_has_a_report(tmp_path):
    assert "No scenario was run" in page_of(runs.on_disk(tmp_path, {})).read_text()


@pytest.mark.parametrize(
    ("url", "linked"),
    [
        ("https://ci.example/jobs/7?a=1", True),
        ("HTTP://ci.example", True),
        ("javascript:alert(1)//https://ci.example", False),
        (" https://ci.example", False),
        ("//ci.example", False),
        ("file:///etc/passwd", False),
        ("https://ci.example@evil.example/", False),
        ("https://ci.example/\x00", False),
    ],
)
def test_only_a_web_address_becomes_a_link(tmp_path, url, linked):
    links = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tag == "a" and links.append(dict(attributes)["href"])
    parser.feed((add_run(tmp_path, 1, {"v": {"A-1": 100}}, job_url=url) / "report.html").read_text())
    assert [link for link in links if not link.startswith("#")] == [url] * linked


def plot_of(costs):
    summary = assess(run_on(1, {name: {"A-1": [100, 0]} for name in costs}, cost=costs))
    return plot_costs(summary.ranking("pack"), summary.efforts_on("pack"))


def test_a_variant_of_unknown_cost_is_listed_but_not_plotted_and_a_free_one_is():
    plot = plot_of({"paid": 0.4, "free": 0, "unknown": None})
    assert [(dot.x, dot.spent) for dot in plot.dots] == [(100, "$0.40"), (0, "$0"), (None, "cost unknown")]


def test_costs_far_apart_get_a_log_scale():
    plot = plot_of({"a": 0.001, "b": 0.01, "c": 0.1})
    assert [dot.x for dot in plot.dots] == [0, 50, 100]
    assert plot.ticks == [(0, "$0.001"), (50, "$0.01"), (100, "$0.10")]


def test_tokens_stand_in_for_unknown_prices_and_one_variant_has_no_plot():
    assert plot_of({"a": None, "b": 0.1}).measure == "tokens"
    assert plot_of({"a": 0.1}) is None


def test_a_small_cost_is_not_rounded_to_nothing():
    assert [dollars(cost) for cost in (None, 0, 0.0000437, 0.01042, 0.4, 0.9999, 1234.5)] == [
        "unknown",
        "$0",
        "$0.0000437",
        "$0.0104",
        "$0.40",
        "$1.00",
        "$1,234.50",
    ]


def test_the_page_is_the_same_from_a_cache_that_is_new_used_damaged_or_unwritable(tmp_path, monkeypatch):
    run, cache = runs.on_disk(tmp_path / "run", {"v": {"<A-1>": [100, 0]}}), tmp_path / "cache"
    monkeypatch.setenv("TERMBENCH_CACHE", str(cache))
    pages = [page_of(run).read_text(), page_of(run).read_text()]
    kept = list(cache.glob("templates/*"))
    for file in kept:
        file.write_bytes(file.read_bytes()[:20])
    pages.append(page_of(run).read_text())
    monkeypatch.setenv("TERMBENCH_CACHE", str(kept[0]))
    pages.append(page_of(run).read_text())

    assert len(set(pages)) == 1
