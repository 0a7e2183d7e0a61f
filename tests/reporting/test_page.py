import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from benchmarks.page import QUIET
from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.page import details
from pytest_termbench.values.attempt import Attempt, Call, Step
from pytest_termbench.values.record import Transcript
from pytest_termbench.values.score import Miss
from pytest_termbench.values.settings import Conditions, Gate
from tests.support import runs
from tests.support.runs import ERROR, HOSTILE, MISSING
from tests.support.workspaces import cannot


def page_of(run):
    conclude(run)
    return run.folder / "report.html"


def embedded(path):
    return [
        json.loads(text)
        for text in re.findall(r'<script type="application/json"[^>]*>(.*?)</script>', path.read_text())
    ]


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    variants = {
        "big": {"A-1": [100, 100], "A-2": [100, 0], "B-1": [100, 100]},
        "small": {"A-1": [100, 100], "A-2": [0, 0], "B-1": [ERROR, MISSING]},
    }
    options = {"gate": Gate(fail_under=["80"]), "conditions": Conditions(open_book=True)}
    return page_of(runs.on_disk(tmp_path_factory.mktemp("run"), variants, **options))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    name = f"\"'>{HOSTILE}"
    run = runs.in_memory({name: {name: 0}})
    miss = Miss(axis="correctness", kind="file", message=HOSTILE, expected=HOSTILE, actual=HOSTILE)
    told = runs.transcript(HOSTILE, HOSTILE, HOSTILE, prompt=HOSTILE).model_copy(
        update={"diff": HOSTILE, "logs": {HOSTILE: HOSTILE}}
    )
    record = runs.record(run.planned[0], 0, misses=[miss], adjustments=[HOSTILE])
    return page_of(runs.store(tmp_path_factory.mktemp("run"), run.manifest, [(record, told)]))


def test_a_models_text_adds_no_markup(hostile):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(hostile.read_text())
    assert (tags.count("script"), tags.count("img")) == (2, 0)
    assert "\x1b" not in hostile.read_text()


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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        cannot("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET, timeout=120_000)


@pytest.fixture
def page(browser):
    """A page that must raise no error and ask for nothing but its own file."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: "report.html" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def shown(page):
    return page.locator(".grid tbody tr:visible code").all_inner_texts()


@pytest.mark.heavy
def test_scores_gate_and_marks_are_on_the_page(page, ordinary):
    page.goto(ordinary.as_uri())
    assert page.locator(".score").all_inner_texts() == ["87.5", "50.0"]
    assert page.locator(".gate h2").inner_text() == "Gate missed"
    assert page.get_by_text("OPEN BOOK").is_visible()


@pytest.mark.heavy
def test_filters_narrow_the_grid(page, ordinary):
    page.goto(ordinary.as_uri())
    page.get_by_label("Outcome").select_option("flaky")
    assert shown(page) == ["A-2"]
    page.get_by_role("button", name="error: server_error").click()
    assert shown(page) == ["B-1"]
    page.get_by_role("button", name="a", exact=True).click()
    assert shown(page) == ["A-1", "A-2"]
    page.get_by_label("Search scenarios").fill("a-1")
    assert shown(page) == ["A-1"]


@pytest.mark.heavy
def test_an_attempt_opens_and_has_an_address(page, ordinary):
    page.goto(ordinary.as_uri())
    page.locator("button.try.fail").first.click()
    page.reload()
    text = page.locator("dialog").inner_text()
    assert all(part in text for part in ("big, attempt 2", "echo 41 > out.txt", "out.txt differs", "42", "+41"))
    page.keyboard.press("ArrowRight")
    assert "small, attempt 1" in page.locator("dialog h2").inner_text()
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible()


@pytest.mark.heavy
def test_the_theme_follows_the_system_until_it_is_switched(page, ordinary):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    page.goto(ordinary.as_uri())
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.locator("#theme").click()
    assert not is_dark()


@pytest.mark.heavy
def test_a_models_text_stays_text_in_the_browser(page, hostile):
    page.goto(hostile.as_uri())
    page.locator("button.try").click()
    assert page.locator("dialog .command").inner_text().startswith("</script><img src=x")
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)
