"""How long a report keeps its reader waiting, in real Chromium."""

import shutil
import statistics
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.measuring import Row

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def opening(report: Path) -> Row:
    work = f"Opening its report ({report.stat().st_size / 1e6:.0f} MB) and the last transcript"
    if not (program := shutil.which("chromium")):
        return Row(work, "not measured: no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        seconds = statistics.median(_open(browser, report) for _ in range(3))
    return Row(work, f"{seconds:.1f} s", target="< 3 s", met=seconds < 3)


def _open(browser: Browser, report: Path) -> float:
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.locator("[data-attempt]").last.click()
        page.locator("dialog .step").first.wait_for()
        return time.perf_counter() - started
