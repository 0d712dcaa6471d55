"""The report, in a real browser."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import recspark
from recspark.cli import main
from tests.samples import taste_frame

HOSTILE = "</script><img src=x onerror=alert(1)><b>'\"$x$</b>"
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")) and not os.environ.get("CI"):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def test_the_report_opens_offline_with_every_chart_and_names_stay_text(spark, browser, tmp_path):
    models = {
        "popularity": {},
        HOSTILE: {"model": "svd", "learning_rate": [0.001, 0.02, 50]},
        "twin": {"model": "popularity"},
    }
    config = {"name": HOSTILE, "output": tmp_path, "metrics": ["ndcg@5", "auc"], "models": models}
    for seed in range(2):
        recspark.sweep(config | {"datasets": [{"name": HOSTILE, "dataframe": taste_frame(seed=seed)}]}, spark)
    written = (tmp_path / "report.html").read_text()
    (tmp_path / "report.html").unlink()
    assert main(["report", str(tmp_path)]) == 0
    assert (tmp_path / "report.html").read_text() == written

    browser.get((tmp_path / "report.html").as_uri())

    def texts(selector):
        return [element.get_attribute("textContent") for element in browser.find_elements(By.CSS_SELECTOR, selector)]

    assert texts(".gtitle") == [
        "The winners on test, with 95% intervals",
        "Every trial on validation",
        "By the user's activity",
        "By the held-out item's popularity",
        f"{HOSTILE}: learning_rate",
        f"{HOSTILE}: the winner's learning curve",
        "ROC on test",
        "The winners on test, run by run",
    ]
    assert all(
        chart.find_elements(By.CSS_SELECTOR, ".trace path") for chart in browser.find_elements(By.CLASS_NAME, "chart")
    )
    assert texts("h1") == texts(".leaderboard td")[1:2] == [HOSTILE]
    assert "diverged" in texts(".failures")[0]
    assert not texts("img, b")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
