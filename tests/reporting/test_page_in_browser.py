import re

import pytest
from playwright.sync_api import expect

from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.values.attempt import Attempt, Step
from pytest_termbench.values.record import Transcript
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.score import Miss
from pytest_termbench.values.settings import Conditions, Gate
from tests.support import runs
from tests.support.browser import PHONE, is_dark, off_screen, tab_to
from tests.support.histories import add_run, add_summary, run_on
from tests.support.runs import ERROR, HOSTILE, MISSING

pytestmark = pytest.mark.heavy

BIG = {"A-1": [100, 100], "A-2": [100, 0], "B-1": [100, 100]}
SMALL = {"A-1": [100, 100], "A-2": [0, 0], "B-1": [ERROR, MISSING]}


def address(folder):
    return (folder / "report.html").as_uri()


def written(folder, manifest, results):
    conclude(runs.store(folder, manifest, results))
    return address(folder)


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    gate, conditions = Gate(fail_under=["80"]), Conditions(open_book=True)
    run = run_on(1, {"big": BIG, "small": SMALL}, gate=gate, conditions=conditions, label={"prompt": "v2"})
    titled = [each.model_copy(update={"title": f"Title of {each.id}"}) for each in run.manifest.plan.scenarios]
    changes = {
        "plan": run.manifest.plan.model_copy(update={"scenarios": tuple(titled)}),
        "agents": {"big": {"api": "responses", "stream": True}},
    }
    told = runs.transcript()
    steps = (Step(source="system", text="Be careful."), *told.attempt.steps)
    told = Transcript(attempt=Attempt(steps=steps), diff=told.diff)
    results = [(each, told) for each in run.records.values()]
    return written(tmp_path_factory.mktemp("run"), run.manifest.model_copy(update=changes), results)


@pytest.fixture(scope="module")
def regressed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressed")
    worse = {f"A-{n}": 0 for n in range(1, 13)}
    baseline = add_summary(folder, 1, {"v": dict.fromkeys(worse, 100) | {"A-12": 30, "B-1": 0, "B-2": 100}})
    gate = Gate(baseline=str(baseline))
    return address(add_run(folder / "run", 2, {"v": worse | {"B-1": 100, "B-2": 100}}, gate=gate))


def expect_rows(page, *ids):
    expect(page.locator(".grid tbody tr:visible code")).to_have_text(list(ids))


def expect_open(page, title, position=None):
    expect(page.locator("dialog[open] h2")).to_contain_text(title)
    if position:
        expect(page.locator("dialog output")).to_have_text(position)


def test_the_page_says_what_was_run_where_and_how_it_is_scored(page, ordinary):
    page.goto(ordinary)
    assert page.locator(".score").all_inner_texts() == ["87.5", "50.0"]
    assert page.locator(".gate h2").inner_text() == "Gate missed"
    said = page.locator("main").inner_text()
    for part in (
        "OPEN BOOK",
        "c000001 main prompt=v2",
        "weighted by category",
        "reached through Responses, streamed",
        "On these scenarios: too few attempts to tell it from the noise between them; raise --bench-attempts",
        "In general: no clear difference (95% interval over scenarios",
        "Score against cost",
    ):
        assert part in said


def test_a_pill_keeps_its_word_on_one_line(page, ordinary):
    page.set_viewport_size(PHONE)
    page.goto(ordinary)
    heights = {pill.inner_text(): pill.bounding_box()["height"] for pill in page.locator(".gate .pill").all()}
    assert heights["undecided"] == heights["missed"]


def test_efficiency_is_not_shown_beside_a_score_of_zero(page, tmp_path):
    page.goto(address(add_run(tmp_path, 1, {"v": {"A-1": 0}})))
    assert "%" not in page.locator("[data-label=Efficiency]").inner_text()
    page.locator("button.try").click()
    expect(page.locator(".tiles")).to_contain_text("Efficiencynot counted")


def test_filters_follow_back_forward_and_a_reload(page, ordinary):
    outcome, search = page.get_by_label("Outcome"), page.get_by_label("Search scenarios")
    page.goto(ordinary)
    outcome.select_option("passed")
    search.press_sequentially("b-1")
    expect_rows(page, "B-1")

    page.reload()
    expect_rows(page, "B-1")
    assert (outcome.input_value(), search.input_value()) == ("passed", "b-1")
    page.go_back()
    expect_rows(page, "A-1", "B-1")
    assert (outcome.input_value(), search.input_value()) == ("passed", "")
    page.go_back()
    expect_rows(page, "A-1", "A-2", "B-1")
    assert (outcome.input_value(), page.url) == ("", ordinary)
    page.go_forward()
    expect_rows(page, "A-1", "B-1")

    page.goto("about:blank")
    page.go_back()
    expect_rows(page, "A-1", "B-1")
    assert outcome.input_value() == "passed"
    page.get_by_role("button", name="Clear").click()
    expect_rows(page, "A-1", "A-2", "B-1")


def test_a_cause_picks_attempts_and_the_arrows_keep_to_them(page, ordinary):
    page.goto(ordinary)
    page.get_by_role("link", name="wrong output").click()
    expect(page.locator(".status output")).to_have_text("1 of 3 scenarios, 3 of 12 attempts")
    page.locator("button.try:not(.dim)").first.click()
    expect_open(page, "A-2 Title of A-2 big, attempt 2", "1 of 3")
    page.keyboard.press("ArrowLeft")
    expect_open(page, "big, attempt 2", "1 of 3")
    page.keyboard.press("ArrowRight")
    expect_open(page, "small, attempt 1", "2 of 3")


@pytest.mark.parametrize(
    ("words", "ids"), [("server_error", ["B-1"]), ("OUTPUT wrong", ["A-2"]), ("title of b-", ["B-1"])]
)
def test_search_finds_causes_and_titles(page, ordinary, words, ids):
    page.goto(ordinary)
    page.get_by_label("Search scenarios").fill(words)
    expect_rows(page, *ids)


def test_search_finds_a_categorys_title(page, tmp_path):
    run = run_on(1, {"v": BIG})
    plan = run.manifest.plan.model_copy(
        update={"packs": (PackInfo(name="pack", categories={"b": {"title": "Repair"}}),)}
    )
    results = [(each, Transcript()) for each in run.records.values()]
    page.goto(written(tmp_path, run.manifest.model_copy(update={"plan": plan}), results) + "#search=repair")
    expect_rows(page, "B-1")


def test_back_closes_an_attempt_and_forward_and_a_reload_open_it(page, ordinary):
    page.goto(ordinary)
    page.locator("button.try.fail").first.click()
    page.keyboard.press("ArrowRight")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert page.url == ordinary
    page.go_forward()
    expect_open(page, "small, attempt 1")
    page.reload()
    assert all(part in page.locator("dialog").inner_text() for part in ("echo 41 > out.txt", "out.txt differs", "+41"))
    page.keyboard.press("Escape")
    assert (page.locator("dialog").is_visible(), page.url) == (False, ordinary)


def test_an_address_that_names_nothing_shows_the_whole_page(page, ordinary):
    page.goto(ordinary + "#scenario=gone&cause=none&outcome=%&only=nobody&theme=x")
    expect_rows(page, "A-1", "A-2", "B-1")
    assert not page.locator("dialog").is_visible()


def test_the_keyboard_alone_reaches_and_reads_attempts(page, ordinary):
    page.goto(ordinary)
    tab_to(page, ".grid .try")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect_open(page, "A-2 Title of A-2 big, attempt 2", "6 of 11")

    tab_to(page, "dialog summary")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Be careful.")).to_be_visible()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect_open(page, "small, attempt 2", "8 of 11")

    page.keyboard.press("Escape")
    expect(page.locator("[data-scenario=A-2] [data-variant=small] [data-number='2']")).to_be_focused()
    assert tab_to(page, "summary") == 1
    page.keyboard.press("/")
    page.keyboard.type("b-1")
    expect_rows(page, "B-1")


def test_a_click_outside_closes_the_panel_but_a_dragged_selection_does_not(page, ordinary):
    page.goto(ordinary + "#scenario=A-2")
    box = page.locator("dialog .command").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 15)
    page.mouse.down()
    page.mouse.move(20, box["y"])
    page.mouse.up()
    assert page.locator("dialog").is_visible()
    page.mouse.click(20, 300)
    assert not page.locator("dialog").is_visible()


def test_two_variants_stand_side_by_side(page, ordinary):
    page.goto(ordinary + "#scenario=A-2&variant=big&attempt=1")
    page.get_by_label("Compare with").select_option("small")
    page.reload()
    left, right = page.locator(".tiles").all()
    assert (left.inner_text().split()[1], right.inner_text().split()[1]) == ("pass", "fail")
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    page.keyboard.press("ArrowRight")
    expect_open(page, "big, attempt 2", "4 of 6")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog article")).to_contain_text("small has no attempt 2 at this scenario")


def test_all_that_got_worse_is_linked_and_can_be_filtered(page, regressed):
    page.goto(regressed)
    assert "The baseline is the run of 2026-03-01, commit c000001 on main" in page.locator(".gate").inner_text()
    assert page.locator("a.chip.worse").count() == 12
    looks = page.locator(".was").evaluate_all(
        "all => all.map((node) => getComputedStyle(node).color + getComputedStyle(node).backgroundColor)"
    )
    assert len(set(looks[-3:])) == 3  # Was 100, was 30, and better.

    page.get_by_role("link", name="Worse: 12").click()
    expect(page.locator(".status output")).to_have_text("12 of 14 scenarios, 12 of 14 attempts")
    page.get_by_role("link", name="A-12").click()
    expect_open(page, "A-12", "12 of 12")


def test_each_pack_has_its_own_filters(page, tmp_path):
    run = run_on(1, {"v": BIG})
    plan = run.manifest.plan
    changes = {
        "scenarios": (*plan.scenarios, *(each.model_copy(update={"pack": "second"}) for each in plan.scenarios)),
        "keys": (*plan.keys, *(key._replace(pack="second") for key in plan.keys)),
    }
    manifest = run.manifest.model_copy(update={"plan": plan.model_copy(update=changes)})
    records = [each.model_copy(update={"pack": pack}) for each in run.records.values() for pack in ("pack", "second")]
    page.goto(written(tmp_path, manifest, [(each, Transcript()) for each in records]))
    page.get_by_role("link", name="wrong output").last.click()
    page.reload()
    expect_rows(page, "A-1", "A-2", "B-1", "A-2")


@pytest.mark.parametrize("variants", [2, 3, 9])
def test_on_a_phone_every_variant_is_on_screen_with_its_name(page, tmp_path, variants):
    scores = {f"A-{n}-{'long' * 12}": [100, 0] for n in range(12)}
    names = [f"some-organisation/a-model-with-a-long-name-{n}" for n in range(variants)]
    page.set_viewport_size(PHONE)
    page.goto(address(add_run(tmp_path, 1, dict.fromkeys(names, scores), label={"note": "x" * 200})))
    page.get_by_text("What reproduces this run").click()
    assert off_screen(page) == []

    last = page.locator(".grid td").last
    last.scroll_into_view_if_needed()
    expect(page.locator(".grid code").last).to_be_in_viewport()
    if variants <= 3:
        expect(page.locator(".grid thead").get_by_text(names[-1])).to_be_in_viewport()
    else:
        assert names[-1] in last.evaluate("cell => getComputedStyle(cell, '::before').content")
    last.locator("button").last.click()
    page.get_by_label("Compare with").select_option(names[0])
    assert off_screen(page, "dialog") == []


def test_the_grids_header_stays_in_view(page, tmp_path):
    page.goto(address(add_run(tmp_path, 1, {"v": {f"A-{n}": 100 for n in range(40)}})))
    page.locator("button.try").last.scroll_into_view_if_needed()
    expect(page.locator(".grid tbody tr").first).not_to_be_in_viewport()
    expect(page.locator(".grid thead")).to_be_in_viewport()


def test_the_theme_follows_the_system_until_it_is_switched_and_then_stays(page, ordinary):
    page.goto(ordinary)
    assert not is_dark(page)
    page.emulate_media(color_scheme="dark")
    assert is_dark(page)
    page.locator("#theme").click()
    page.reload()
    assert not is_dark(page)


def test_outside_text_stays_text(page, tmp_path):
    name = f"\"'>{HOSTILE}"
    baseline = add_summary(tmp_path, 1, {name: {name: 100}}, branch=name)
    outside = {"label": {name: name}, "branch": name, "commit": name, "job_url": name}
    run = run_on(2, {name: {name: 0}, "v": {name: 0}}, gate=Gate(baseline=str(baseline)), **outside)
    miss = Miss(axis="correctness", kind="file", message=HOSTILE, expected=HOSTILE, actual=HOSTILE)
    told = runs.transcript(HOSTILE, HOSTILE, HOSTILE, prompt=HOSTILE)
    told = told.model_copy(update={"diff": HOSTILE, "logs": {HOSTILE: HOSTILE}})
    records = [each.model_copy(update={"misses": (miss,), "adjustments": (HOSTILE,)}) for each in run.records.values()]
    page.goto(written(tmp_path / "run", run.manifest, [(each, told) for each in records]))

    page.get_by_role("link", name="Worse: 1").click()
    expect(page.locator(".status output")).to_have_text("1 of 1 scenario, 1 of 2 attempts")
    page.locator("a.chip").click()
    page.reload()
    expect(page.locator("dialog .command")).to_contain_text("</script><img src=x")
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)
    assert not re.search("[\x00\x1b\x9b]", page.locator("body").inner_text())
