import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import distac
from distac.analysis.output import write_csv
from distac.analysis.report import report
from distac.cli import main
from distac.experience.intervals import bootstrap_interval, mean_interval
from distac.runs.curves import read_table
from distac.runs.folder import RunFolder
from tests import toys

NASTY = '<img src=x onerror="document.title=1"></td>$\\bad{$ é'


class Noted(toys.Walk):
    def __init__(self, note=""):
        super().__init__()

    def info(self):
        return {NASTY: self.t}


@pytest.fixture
def page():
    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def cells(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"#{table} tr").all()[1:]]


def test_the_page_in_a_browser(train, page):
    with pytest.raises(SystemExit, match="0"):
        main(["train", "a2c", f"{__name__}:Noted", "--local", "--steps=600", "--seeds", "1", "2", "3", "--out=all/a"])
    options = {"env_kwargs": {"note": NASTY}, "log_info": [NASTY], "eval_every": 200}
    odd = train("a2c", Noted, steps=600, out="all/<b>&", **options)
    folder = RunFolder(odd.path)
    folder.add_failure(300, 0.01, "worker 1", f"Worker 1 failed.\n{NASTY}")
    folder.close()

    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(address := report(["all"]).absolute().as_uri())
    assert ([each for each in requests if not each.startswith("data:")], errors) == ([address], [])
    assert page.title().startswith("a2c on")
    assert page.locator("script, b, td img").count() == 0

    single, seeds = cells(page, "groups")
    returns = [read_table(Path(f"all/a/seed-{seed}/metrics.csv"))["return"][-1] for seed in (1, 2, 3)]
    assert (single[1], seeds[1], len(set(returns))) == ("1", "3", 3)
    assert seeds[2].startswith(f"{np.mean(returns):.4g} (")
    assert {"env_kwargs", "log_info", "eval_every"} <= set(page.locator("#groups th").all_inner_texts())
    assert not {"seed", "gamma"} & set(page.locator("#groups th").all_inner_texts())
    assert [row[0] for row in cells(page, "runs")][:2] == [str(odd.path), str(Path("all/a/seed-1"))]
    assert [row[3:] for row in cells(page, "faults")] == [["worker 1", NASTY]]

    drawn = dict(page.evaluate("[...document.images].map(image => [image.alt, image.naturalWidth])"))
    assert {"return against seconds", "evaluation against steps", f"info/{NASTY} against steps"} <= drawn.keys()
    assert min(drawn.values()) > 300
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_run_that_is_still_going(train):
    def look(progress):
        if progress.metrics["steps"] > 500:
            with (progress.path / "metrics.csv").open("a") as stream:
                stream.write("99999,0.")
            pages.append(report([progress.path]).read_text())
            progress.stop()

    pages = []
    train("a2c", toys.Walk, callback=look)
    assert "not ended" in pages[0]
    assert "99,999" not in pages[0]


def test_what_is_no_run_or_no_page_is_refused(train):
    with pytest.raises(distac.InputError, match="holds none"):
        report(["."])
    run = train("a2c", toys.Walk, steps=10)
    with pytest.raises(distac.InputError, match="not a page"):
        report([run], run.path / "metrics.csv")


def test_a_name_is_no_formula_in_a_spreadsheet():
    write_csv(Path("table.csv"), [{"name": "=1+1", "other": '@a,"b"', "number": -2.5}])
    with Path("table.csv").open(newline="") as stream:
        assert list(csv.reader(stream))[1] == ["'=1+1", '\'@a,"b"', "-2.5"]


def test_intervals():
    assert mean_interval([1, 2, 3]) == pytest.approx((2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-3)
    values = np.random.default_rng(0).normal(size=(400, 2)) * [1, 10]
    low, high = bootstrap_interval(values)
    np.testing.assert_allclose(high - low, 2 * 1.96 * values.std(0) / 20, rtol=0.1)
