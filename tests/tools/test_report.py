"""The page of `loopwright report`, in a browser, for the logs of the two example experiments."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from running import BUILT

LOGS = {"own_cost_model": "<script>alert(1).jsonl", "own_strategy": "a & b.jsonl"}


def trials(log):
    return [it for it in map(json.loads, Path(log).read_text().splitlines()) if it["kind"] == "trial"]


def test_two_experiments_overlay():
    for example, log in LOGS.items():
        subprocess.run([BUILT / "examples" / example, "p.lw", "3", log], check=True)
        assert {trial["outcome"] for trial in trials(log)} == {"ok"}
    first, second = LOGS.values()
    assert {trial["origin"] for trial in trials(second)} == {"plain", "custom"}
    crash = trials(first)[0] | {"schedule": "", "outcome": "crash", "seconds": [], "message": "<i>died</i>"}
    with open(first, "a") as log:
        print(json.dumps(crash), file=log)
    subprocess.run([os.environ["LOOPWRIGHT"], "report", first, second, "-o", "report.html"], check=True)

    chromium = shutil.which("chromium") or pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=chromium).new_page(), []
        for event in ["request", "pageerror", "dialog"]:
            page.on(event, lambda it: events.append(it))
        page.goto(Path("report.html").resolve().as_uri())
        assert len(events) == 1, "it loads itself alone"

        rows = [row.locator("td").all_inner_texts() for row in page.locator("#logs tr").all()[1:]]
        assert rows == [
            [first, "1", str(len(trials(first))), "0", "1"],
            [second, "1", str(len(trials(second))), "0", "0"],
        ]
        plots = page.locator(".pipeline svg").all()
        assert [plot.locator("polyline[stroke-width='2']").count() for plot in plots] == [2, 2]
        assert all(plot.get_by_text(re.compile("[µm]s")).count() >= 2 for plot in plots), "times are labelled"
        assert page.locator("#predictions circle").count() == len(trials(first)) + len(trials(second)) - 1
        assert "<i>died</i>" in page.locator("#failures").inner_text()

        best = page.locator(".best").nth(1)
        best.locator("summary").click()
        assert (
            best.locator("pre").inner_text()
            == min(trials(second), key=lambda it: min(it["seconds"]))["schedule"]
        )
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
