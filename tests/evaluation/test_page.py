"""The report page, as Chromium shows it."""

import html
import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import DATASETS
from mmengine import Config
from playwright.sync_api import sync_playwright

import layouts
import tiny
from cddmsl.cli.main import main
from cddmsl.report import charts
from cddmsl.report.logs import Training, read_training
from cddmsl.report.page import write_run_page
from evaluation.runs import dataset, evaluate, finder, instances, sloppy

NAMES = ("<script>alert(1)</script>", "=1+1", "a\"b'c")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
OFFLINE += ["--disable-sync", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def browser():
    """`$CHROMIUM` names the browser, which then has to work."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("needs Chromium, on the PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page with all its parts unfolded. It must be silent, ask for nothing and fit the window."""
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(str(what)))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url[:80]))

    def open_page(file):
        page.goto(file.absolute().as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("getComputedStyle(document.body).maxWidth") != "none"  # The policy lets the style in.
        assert page.locator("script, iframe, a, [onerror]").count() == 0
        assert events == []
        return page

    yield open_page
    page.close()


def write_log(work, name, steps, **settings):
    folder = work / name / "vis_data"
    lines = [json.dumps({"lr": 1, **losses, "step": step}) for step, losses in steps.items()]
    layouts.write(folder / "scalars.json", "\n".join([*lines, '{"day/AP50": 3, "step": 1}', '{"loss": 0.']))
    layouts.write(folder / "config.py", "".join(f"{key} = {value!r}\n" for key, value in settings.items()))


def text_of(file):
    """The page's words, for the tests that need no browser."""
    body = file.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def headline_of(file):
    return " ".join(re.search(r'class="headline">(.*?)</p>', file.read_text(encoding="utf-8"), re.DOTALL)[1].split())


def report(out, *runs):
    assert main(["report", *map(str, runs), "--out", str(out)]) == 0
    return out / "report.html"


def page_of(work):
    return write_run_page(Config(dict(test_dataloader=dict(dataset=dict(domains={})))), work)


@pytest.fixture(scope="module")
def score_run(tmp_path_factory):
    """Scores a detector that sees perfectly, but only the first `sees` of `images` night pictures."""
    pictures = layouts.pictures(30)
    labels = layouts.write_coco(tmp_path_factory.mktemp("night"), pictures)

    def run(work, sees, images=None, steps=9, **changes):
        def detect(sample):
            return finder(pictures)(sample) if sample.img_id < sees else instances([], [], [])

        described = dict(method="CDDMSL", labelled=["day"], unlabelled=["night"]) | changes
        evaluate(dataset({"night": dict(path=labels)}, limit=images), detect, work, run=described)
        write_log(work, "20240101_000000", {steps: {"loss": 1}}, train_cfg=dict(max_iters=steps))
        return work

    return run


@pytest.mark.parametrize(
    ("adapted", "baseline", "headline"),
    [
        (dict(sees=30), dict(sees=15), "Yes.*night"),
        (dict(sees=15), dict(sees=30), "No.* lowered .*night"),
        (dict(sees=16), dict(sees=15), "night.* too small"),
        (dict(sees=4, images=4), dict(sees=0, images=4), "too few .*night.* 20"),
        (dict(sees=30), dict(sees=15, steps=5), "no answer.* settings"),
        (dict(sees=30), dict(sees=15, images=29), "no answer yet"),
        (dict(sees=30), dict(sees=15, labelled=["other"]), "no answer yet"),
        (dict(sees=30), dict(sees=15, trial=True), "no answer yet"),
        (dict(sees=30), dict(sees=15, unlabelled=["rain"]), "no answer yet"),
        (dict(sees=30, trial=True), dict(sees=15), "no answer.* trial"),
    ],
)
def test_only_a_paired_run_without_unlabelled_images_can_say_that_they_helped(
    score_run, tmp_path, adapted, baseline, headline
):
    runs = score_run(tmp_path / "a", **adapted), score_run(tmp_path / "b", **{"unlabelled": []} | baseline)
    assert re.search(headline, headline_of(report(tmp_path / "out", *runs)))


def test_the_change_is_that_of_compare_and_the_closest_baseline_gives_it(score_run, tmp_path, capsys):
    longer = score_run(tmp_path / "longer", 30, steps=99, unlabelled=[])
    runs = score_run(tmp_path / "b", 15, unlabelled=[]), score_run(tmp_path / "a", 24)
    capsys.readouterr()
    assert main(["compare", *map(str, runs)]) == 0
    cells = re.search(r"mean AP50(.*)", capsys.readouterr().out)[1]
    assert f"night {' '.join(cells.replace('|', ' ').split())}" in text_of(report(tmp_path / "out", longer, *runs))


def test_a_gain_over_the_start_is_shown_everywhere_but_is_no_answer(score_run, tmp_path):
    work = score_run(tmp_path / "run", 30)
    score_run(work / "start", 0, method="Start", labelled=[], unlabelled=[])
    words = text_of(report(tmp_path / "out", work))
    assert "no answer" in headline_of(tmp_path / "out/report.html")
    assert "Training raised" in words
    assert "night 0.0 100.0 +100.0 +100.0 to +100.0" in words
    rows = re.findall(r"\| night +\| (CDDMSL.*?) +\| 1 +\| +(\S+) \|\n", (tmp_path / "out/report.md").read_text())
    assert rows == [("CDDMSL (start)", "0.0"), ("CDDMSL", "100.0†")]
    (work / "metrics.json").unlink()
    assert "nothing is trained yet" in text_of(page_of(work))


def test_names_stay_text_in_chromium(visit, tmp_path):
    names = (*NAMES, '"><img src=x onerror=alert(1)>')
    pictures = layouts.pictures(2, names)
    pictures = [replace(one, stem=stem) for one, stem in zip(pictures, ("<script>", NAMES[2]), strict=True)]
    spec = dict(path=layouts.write_coco(tmp_path / "set", pictures))
    runs = [tmp_path / NAMES[2], tmp_path / "<script>"]
    for work, unlabelled in zip(runs, (names, []), strict=True):
        run = dict(method=names[0], labelled=["day"], unlabelled=unlabelled, config=names[3], checkpoint=names[1])
        evaluate(dataset(dict.fromkeys(names, spec), names), sloppy, work, run=run)
        write_log(work, "1", {1: {f"loss {name}": 1 for name in names}})
        page_of(work)

    page = visit(report(tmp_path / "out", *runs))
    assert page.locator("#scores h3").all_inner_texts() == list(names)
    assert set(page.locator(".classes tbody th").all_inner_texts()) == set(names)
    assert set(page.locator(".example .missed title").all_text_contents()) <= set(names)
    assert {Path(name).stem for name in page.locator(".example .small").all_inner_texts()} == {"<script>", NAMES[2]}
    assert f"Run 1: {names[0]}" in page.locator("summary b").all_inner_texts()
    compare = shlex.split(visit(runs[0] / "report.html").locator("pre").last.inner_text())
    assert compare == ["cddmsl", "report", str(runs[0]), f"{runs[0]}_source_only"]


def test_a_training_ends_with_a_whole_page_whose_commands_answer_its_question(visit, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work = tmp_path / "a b's"
    assert tiny.command("train", tiny.CITY, "--work-dir", work) == 0
    page = visit(work / "report.html")
    assert "no answer" in page.locator(".headline").inner_text()
    assert page.locator(".example .missed").count() > 0
    assert page.locator(".chart .switch").count() == len(
        {name for step in tiny.logged_steps(work) for name in step if "loss" in name}
    )
    assert page.evaluate("[...document.querySelectorAll('.pair img')].map(image => image.naturalWidth)") == [96] * 8
    assert page.locator(".pair q").count() == 8

    for command in page.locator("pre").all_inner_texts():
        assert main(shlex.split(command)[1:]) == 0
    steps = [step for step in tiny.logged_steps(Path(f"{work}_source_only")) if "loss" in step]
    assert [(step["step"], "loss_region" in step) for step in steps] == [(3, False), (4, False)]
    assert "no unlabelled images" in headline_of(Path(f"{work}_source_only/report.html"))
    page = visit(Path("report/report.html"))
    assert "too few" in page.locator(".headline").inner_text()
    assert page.locator(".pair q").count() == 8

    cfg = Config.fromfile(read_training(work).config)
    training_set = DATASETS.build(cfg.train_dataloader.dataset)
    for absent in ("never/downloaded", str(tmp_path / "moved")):
        cfg.mapper.model.language_model = absent
        words = text_of(write_run_page(cfg, work, training_set=training_set))
        assert (words.count("Its twin"), absent in words) == (4, True)
    assert text_of(write_run_page(cfg, work)).count("Its twin") == 4


def test_a_page_does_without_whatever_is_absent_or_damaged(tmp_path):
    work = tmp_path / "run"
    assert "nothing was tested" in text_of(page_of(work))
    pictures = layouts.pictures(2)
    evaluate(dataset({"night": dict(path=layouts.write_coco(tmp_path / "set", pictures))}), finder(pictures), work)
    assert "Best images" in text_of(page_of(work))
    shutil.rmtree(tmp_path / "set")
    assert "Best images" in text_of(report(tmp_path / "out", work))
    assert "Best images" in text_of(page_of(work))
    (work / "pictures.json").unlink()
    words = text_of(page_of(work))
    assert ("Best images" in words, "cannot be opened" in words, "misses 0 of 4" in words) == (False, True, True)
    for name in ("matches.npz", "failures.json", "pictures.json"):
        (work / name).write_text("[")
        assert re.search(f"100.0.*{name} is damaged", text_of(report(tmp_path / "out", work)))


def test_other_boxes_under_one_name_share_neither_a_column_nor_a_start(tmp_path):
    for seed, folder in enumerate(("a", "b", "a/start")):
        pictures = layouts.pictures(6, seed=seed)
        night = dataset({"night": dict(path=layouts.write_coco(tmp_path / str(seed), pictures))})
        evaluate(night, finder(pictures), tmp_path / folder)
    words = text_of(report(tmp_path / "out", tmp_path / "a", tmp_path / "b"))
    assert ("night (variant 2)" in words, "at the start" in words) == (True, False)


def test_a_name_in_another_script_brings_its_font(visit, tmp_path):
    pictures = layouts.pictures(2)
    evaluate(dataset({"汽车": dict(path=layouts.write_coco(tmp_path / "set", pictures))}), finder(pictures), tmp_path)
    page = visit(report(tmp_path / "out", tmp_path))
    assert page.evaluate("document.fonts.load('15px names', '汽车').then(fonts => fonts.length)") == 1


def test_a_phone_shows_every_column_of_the_classes(visit, score_run, tmp_path):
    work = score_run(tmp_path / "run", 24)
    score_run(work / "start", 3, method="Start", labelled=[], unlabelled=[])
    page = visit(report(tmp_path / "out", work))
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.locator(".scroll:has(.classes)").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_results_of_format_1_get_a_page(tmp_path):
    assert "Mean of all classes" in text_of(report(tmp_path, tiny.ROOT / "tests/fixtures/format_1"))


def test_a_page_does_not_grow_with_classes_or_steps(tmp_path):
    sizes = []
    for count, steps in ((50, 300), (300, 30_000)):
        classes = [f"class {number}" for number in range(count)]
        pictures, work = layouts.pictures(count // 2, classes, size=(24, 16)), tmp_path / str(count)
        test_set = dataset({"set": dict(path=layouts.write_coco(work / "set", pictures))}, classes)
        evaluate(test_set, sloppy, work, resamples=0)
        write_log(work, "1", {10 * step: {"loss": 1 / step} for step in range(1, steps)})
        sizes.append(page_of(work).stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


def test_resumed_logs_join_and_a_trial_is_dropped(tmp_path):
    def losses(value, *steps):
        return {step: {"loss": value} for step in steps}

    write_log(tmp_path, "1", losses(9, 1, 2), trial=True)
    write_log(tmp_path, "2", losses(1, 10, 20, 30), train_cfg=dict(burn_in_iters=20))
    write_log(tmp_path, "3", losses(2, 30, 40) | losses(float("nan"), 50), resume=True)
    write_log(tmp_path, "4", {})
    training = read_training(tmp_path)
    assert training.steps == losses(1, 10, 20) | losses(2, 30, 40)
    assert training.config == tmp_path / "2/vis_data/config.py"
    (chart,) = charts.loss_charts(training)
    assert (chart.x_ticks[chart.switch], chart.lines["loss"].count("M")) == ("20", 2)


def test_a_logged_config_is_not_run(tmp_path):
    write_log(tmp_path, "1", {1: {"loss": 1}})
    (tmp_path / "1/vis_data/config.py").write_text(f"a = open({str(tmp_path / 'made')!r}, 'w')\nb = dict(c=[-1, 2])")
    assert read_training(tmp_path).setting("b.c")[1] == 2
    assert not (tmp_path / "made").exists()


@given(st.dictionaries(st.integers(1, 10**6), st.floats(-1e6, 1e9).filter(lambda x: abs(x) > 1e-6), min_size=1))
def test_a_loss_is_drawn_where_the_axes_say(values):
    steps = {step: {"loss": values[step]} for step in sorted(values)}
    (chart,) = charts.loss_charts(Training(Path(), {}, steps))
    drawn = np.array(re.findall(r"([\d.]+),([\d.]+)", chart.lines["loss"]), float)
    for column, ticks in enumerate((chart.x_ticks, chart.y_ticks)):
        labels = [float(label.replace("k", "e3")) for label in ticks.values()]
        expected = np.polyval(np.polyfit(labels, list(ticks), 1), np.array(sorted(values.items()))[:, column])
        assert drawn[:, column] == pytest.approx(expected, abs=0.3)
