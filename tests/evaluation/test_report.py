"""`cddmsl report`, on metrics files with figures that can be checked by hand."""

import csv
import json
import re
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cddmsl.cli import main as cli
from cddmsl.common.names import PRESETS
from cddmsl.evaluation.results import load_results
from cddmsl.report.building import build_tables
from cddmsl.report.writing import latex, markdown

VOC = ["voc2007", "voc2012"]
ART = ["bicycle", "bird", "car", "cat", "dog", "person"]
FOG = dict(protocol="coco", split="val, beta 0.005 + 0.01 + 0.02", images=1500)


def domain(scores, classes=("car",), **changes):
    """`scores` is by class, or one figure for each of `classes`."""
    scores = scores if isinstance(scores, dict) else dict.fromkeys(classes, scores)
    mean = fmean(scores.values())
    return {
        "AP50": mean,
        "intervals": {"AP50": [mean / 2, mean]},
        "per_class": {name: {"AP50": score, "interval": None, "objects": 1} for name, score in scores.items()},
        "classes": list(scores),
        **dict(protocol="voc_area", path="/sets", format="VOC", split="test", images=1000, version=1),
        **changes,
    }


def write_run(folder, domains, method="CDDMSL", labelled=VOC, unlabelled=(), **changes):
    folder = Path(folder)
    run = dict(method=method, labelled=labelled, unlabelled=unlabelled, trial=False)
    run |= dict(config=f"{folder.name}.py", checkpoint=f"{folder.name}.pth") | changes
    folder.mkdir()
    (folder / "metrics.json").write_text(json.dumps({name: scores | {"run": run} for name, scores in domains.items()}))
    return folder


def shown(text):
    """What a reader of the rendered Markdown sees: each table's rows by title, and all notes."""
    tables, notes = {}, []
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    for before, token in pairwise(tokens):
        if before.type == "tr_open":
            tables[next(reversed(tables))].append([])
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            words = "".join(child.content for child in token.children)
            if before.type == "heading_open":
                tables[words] = []
            else:
                (notes if before.type == "paragraph_open" else tables[next(reversed(tables))][-1]).append(words)
    return tables, notes


def note_on(subject, notes):
    (note,) = {note for note in notes if f"{subject} " in note}
    return note


def records(name):
    with Path("report", name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = cli.main(["report", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def report(command):
    def run(*arguments):
        status, printed, _ = command(*arguments)
        assert status == 0
        assert printed == Path("report/report.md").read_text(encoding="utf-8")
        return shown(printed)

    return run


def test_rows_are_grouped_by_setting_and_marked(report):
    def weather(name, foggy, bdd, method, **run):
        return write_run(name, dict(foggy=domain(foggy), bdd=domain(bdd)), method, ["city"], **run)

    tables, notes = report(
        weather("oracle", 60, 30, "Oracle", unlabelled=["foggy"]),
        weather("a", 48.26, 27, "CDDMSL", unlabelled=["foggy"]),
        weather("b", 1, 2, "CDDMSL", unlabelled=["foggy"], trial=True),
        weather("base", 40, 25, "R-CLIP"),
        write_run("art", dict(voc2007=domain(80))),
        Path("a/metrics.json").absolute(),
    )
    assert tables["AP50 by domain (labelled: city)"] == [
        ["Unlabelled", "Method", "Run", "foggy", "bdd"],
        ["none", "R-CLIP", "4", "40.0", "25.0"],
        ["foggy", "CDDMSL", "2", "48.3†", "27.0"],
        ["foggy", "CDDMSL (trial)", "3", "1.0†", "2.0"],
        ["foggy", "Oracle (target labels)", "1", "60.0‡", "30.0"],
    ]
    assert tables["AP50 by domain (labelled: voc2007 + voc2012)"][1:] == [["none", "CDDMSL", "5", "80.0‡"]]
    assert re.search(r"folder a\b.* a\.py\b.* a\.pth\b", note_on("Run 2", notes))
    wanted = dict(run="2", domain="foggy", role="adaptation", AP50="48.26", low="24.13", checkpoint="a.pth")
    assert wanted.items() <= records("domains.csv")[2].items()
    source = Path("report/report.tex").read_text()
    assert "\\midrule\nfoggy & CDDMSL & 2 & 48.3\\dag{} & 27.0 \\\\\n" in source
    assert note_on("Run 2", notes) in source


def test_classes_are_matched_by_name_not_position(report):
    first = write_run("a", dict(comic=domain(dict(car=10, dog=30))))
    second = write_run("b", dict(comic=domain(dict(dog=70, car=50), intervals={"AP50": None})))
    assert [row[3:] for row in report(first, second)[0]["AP50 by class on comic"]] == [
        ["Run", "car", "dog", "Mean", "95% interval"],
        ["1", "10.0", "30.0", "20.0", "10.0 to 20.0"],
        ["2", "50.0", "70.0", "60.0", "-"],
    ]
    assert [(row["config"], row["class"], float(row["AP50"])) for row in records("classes.csv")] == [
        ("a.py", "car", 10),
        ("a.py", "dog", 30),
        ("b.py", "dog", 70),
        ("b.py", "car", 50),
    ]


@pytest.mark.parametrize("change", [dict(protocol="voc11"), dict(split="val"), dict(images=9), dict(classes=["dog"])])
def test_different_benchmarks_share_no_column_and_no_delta(report, change):
    first = write_run("a", dict(comic=domain(10)), unlabelled=["comic"])
    tables, notes = report(first, write_run("b", dict(comic=domain(20, **change)), unlabelled=["clipart"]))
    assert [row[2:] for row in tables["AP50 by domain (labelled: voc2007 + voc2012)"]] == [
        ["Run", "comic (variant 1)", "comic (variant 2)"],
        ["2", "-", "20.0"],
        ["1", "10.0†", "-"],
    ]
    assert note_on("(variant 1)", notes).replace("variant 1", "variant 2") != note_on("(variant 2)", notes)
    assert "Stability" not in tables


def test_stability_weighs_settings_equally_and_keeps_adapted_runs_apart(report):
    def run(name, score, *unlabelled, **changes):
        return write_run(name, dict(comic=domain(score)), unlabelled=unlabelled, **changes)

    counted = [run("a", 50, "comic"), run("b", 31, "comic")]
    counted += [run("c", 40, "clipart"), run("d", 44, "clipart"), run("e", 30, "watercolor")]
    ignored = [run("f", 0), run("g", 0, "clipart", trial=True), run("h", 0, "clipart", method="DVA")]
    ignored += [run("i", 0, "clipart", labelled=["coco"])]
    tables, _ = report(*counted, *ignored)
    assert [row[3:] for row in tables["Stability"][1:]] == [  # ((40 + 44) / 2 + 30) / 2 = 36
        ["1", "comic", "3; 4; 5", "50.0†", "36.0", "14.0"],
        ["2", "comic", "3; 4; 5", "31.0†", "36.0", "-5.0"],
    ]
    wanted = dict(delta="-5.0", checkpoint="b.pth", unseen_checkpoints="c.pth; d.pth; e.pth")
    assert wanted.items() <= records("stability.csv")[1].items()
    report("a")
    assert not Path("report/stability.csv").exists()


def test_the_papers_deltas_are_those_of_its_supplement(report):
    sets = dict(clipart=domain(9, PRESETS["voc"], images=500), watercolor=domain(9, ART), comic=domain(9, ART))
    tables, _ = report(*(write_run(name, sets, unlabelled=[name]) for name in sets), "--paper")
    deltas = {(row["run"], row["method"], row["domain"]): float(row["delta"]) for row in records("stability.csv")}
    assert deltas["paper", "CDDMSL", "clipart"] == pytest.approx(1.15)
    assert deltas["paper", "Adaptive MT", "clipart"] == pytest.approx(3.15)
    assert deltas["paper", "Adaptive MT", "comic"] == pytest.approx(23.4 - 23.25)
    assert deltas["1", "CDDMSL", "clipart"] == 0
    assert tables["AP50 by domain (labelled: voc2007 + voc2012)"][4:6] == [
        ["clipart", "CDDMSL", "1", "9.0†", "9.0", "9.0"],
        ["clipart", "CDDMSL (paper)", "paper", "40.4†", "49.8", "45.9"],
    ]


def test_the_papers_classes_follow_the_runs_spelling_and_order(report):
    classes = ["bike", "motor", "bus", "truck", "car", "rider", "Pedestrian"]
    run = write_run("a", dict(bdd=domain(9, classes, protocol="coco", split="val", images=10000)), "F-RCNN", ["city"])
    tables, notes = report(run, "--paper")
    _, _, frcnn, rclip = tables["AP50 by class on bdd"]
    assert frcnn[2:-1] == ["F-RCNN (paper)", "paper", "21.0", "5.6", "15.1", "16.6", "43.1", "27.5", "27.9", "19.6"]
    assert fmean(map(float, frcnn[4:11])) == pytest.approx(22.4)
    assert any("F-RCNN on bdd" in note and "22.4" in note for note in notes)
    assert fmean(map(float, rclip[4:11])) == pytest.approx(float(rclip[11]), abs=0.05)


@pytest.mark.parametrize(
    ("test_set", "run"),
    [
        ({}, {}),
        (dict(split="val, beta 0.02"), {}),
        (dict(images=12), {}),
        (dict(protocol="voc11"), {}),
        (dict(classes=PRESETS["cityscapes"][1:]), {}),
        (dict(classes=[*PRESETS["cityscapes"][1:], "tram"]), {}),
        ({}, dict(trial=True)),
        ({}, dict(labelled=["city", "kitti"])),
        ({}, dict(unlabelled=["foggy", "weather"])),
    ],
)
def test_the_paper_stands_only_beside_its_own_setting(command, test_set, run):
    foggy = domain(9, **dict(classes=PRESETS["cityscapes"]) | FOG | test_set)
    folder = write_run("a", dict(foggy=foggy), **dict(labelled=["city"], unlabelled=["foggy"]) | run)
    assert "paper" not in command(folder)[1]
    _, printed, notice = command(folder, "--paper")
    matches = not (test_set or run)
    assert ("49.1†" in printed, "left out" in notice) == (matches, not matches)


@pytest.mark.parametrize(
    ("name", "in_csv", "in_latex"),
    [
        ("<script>", "<script>", r"\textless{}script\textgreater{}"),
        ("=1+1", "'=1+1", "=1+1"),
        ("@a--b", "'@a--b", "@a-{}-b"),
        ("a\"b'c", "a\"b'c", r"a\texttt{\char34}b\textquotesingle{}c"),
        ("a|b", "a|b", r"a\textbar{}b"),
        ("50%_x", "50%_x", r"50\%\_x"),
        ("[a]&\\b", "[a]&\\b", r"{[}a{]}\&\textbackslash{}b"),
        ("a\n\x1b", r"a\n\x1b", r"a\textbackslash{}n\textbackslash{}x1b"),
    ],
)
def test_names_stay_text(report, name, in_csv, in_latex):
    folder = write_run(name, {name: domain(5, [name])}, name, [name], [name], config=name, checkpoint=name)
    tables, notes = report(folder)
    plain = in_csv.removeprefix("'")
    header, row = tables[f"AP50 by class on {plain}"]
    assert [header[4], *row[:3]] == [plain] * 4
    assert note_on("Run 1", notes).count(plain) == 3
    (record,) = records("classes.csv")
    assert {record[key] for key in ("class", "method", "domain", "folder", "config", "checkpoint")} == {in_csv}
    source = Path("report/report.tex").read_text()
    assert f"{in_latex} & {in_latex} & {in_latex} & 1 & 5.0 & " in source
    assert rf"\caption{{AP50 by class on {in_latex}}}" in source
    assert note_on("Run 1", source.splitlines()).count(in_latex) == 3


@given(
    st.lists(
        st.tuples(
            st.text("ab1_*`~|\\[]()<>&#;!$%{}^:-é", min_size=1, max_size=12),
            st.sampled_from([[], ["comic"], ["clipart"]]),
            st.sampled_from(["coco", "voc11"]),
            st.integers(0, 1000),
        ),
        min_size=1,
        max_size=6,
    )
)
@example([(name, [], "coco", 1) for name in ("_a_", "a_b_c", "a\\|b", "&amp;", "![a](b)", "~~a~~", "a\\")])
def test_each_score_appears_once_in_its_runs_row_under_its_protocol(runs):
    with tempfile.TemporaryDirectory() as root:
        folders = [
            write_run(Path(root, str(n)), dict(comic=domain(tenths / 10, protocol=protocol)), method, VOC, unlabelled)
            for n, (method, unlabelled, protocol, tenths) in enumerate(runs)
        ]
        built = build_tables(load_results(folders))
    tables, notes = shown(markdown(built))
    header, *rows = next(iter(tables.values()))
    assert sorted(int(row[2]) for row in rows) == list(range(1, len(runs) + 1))
    for row in rows:
        method, unlabelled, protocol, tenths = runs[int(row[2]) - 1]
        ((column, cell),) = (pair for pair in zip(header[3:], row[3:], strict=True) if pair[1] != "-")
        assert (row[1], cell) == (method, f"{tenths // 10}.{tenths % 10}" + "†" * (unlabelled == ["comic"]))
        assert protocol in note_on(f"test set {column}", notes)
    for line in latex(built[:1]).splitlines():
        if line.endswith(r" \\"):
            syntax = re.sub(r"\\[#$%&_{}]", "", line)
            assert syntax.count("&") == len(header) - 1
            assert syntax.count("{") == syntax.count("}")
            assert not set(syntax) & set("#$%_^~<>|")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        ("", "is damaged"),
        ('{"comic": {"AP50": 4', "is damaged"),
        ("{}", "is damaged"),
        ("[1]", "is damaged"),
        ({"version": 2}, "has format 2"),
        (domain(5, AP50=float("nan")), "AP50"),
        (domain(5, AP50="5"), "AP50"),
        (domain(500), "AP50"),
        (domain(5, per_class={}), "the same classes"),
        (domain(5, run={"labelled": "city"}), "run.labelled"),
    ],
)
def test_every_unreadable_run_is_named_and_nothing_is_written(command, content, cause):
    Path("bad").mkdir()
    if content is not None:
        Path("bad/metrics.json").write_text(content if isinstance(content, str) else json.dumps({"comic": content}))
    status, printed, error = command(write_run("good", dict(comic=domain(5))), "bad", "absent")
    assert (status, printed, Path("report").exists()) == (1, "", False)
    assert re.search(f"bad/metrics.json .*{cause}", error)
    assert "absent/metrics.json does not exist" in error


def test_out_is_a_folder(command):
    run = write_run("a", dict(comic=domain(5)))
    assert command(run, "--out", "new/tables")[0] == 0
    written = sorted(path.name for path in Path("new/tables").glob("[!.]*"))
    assert written == ["classes.csv", "domains.csv", "report.html", "report.md", "report.tex"]
    assert "report.md is a file" in command(run, "--out", "new/tables/report.md")[2]


@pytest.mark.parametrize("name", ["report.tex", "report.html", "stability.csv"])
def test_a_file_of_the_users_is_not_replaced(command, name):
    run, file = write_run("a", dict(comic=domain(5))), Path("report", name)
    file.parent.mkdir()
    for _ in ("before any report", "after an edit"):
        file.write_text("mine")
        status, _, error = command(run)
        assert (status, name in error, file.read_text()) == (1, True, "mine")
        file.unlink()
        assert command(run)[0] == 0


def test_a_report_folder_without_a_ledger_is_reused(command):
    Path("report").mkdir()
    Path("report/report.tex").write_text("% For \\input. Needs \\usepackage{booktabs,graphicx}.\n")
    Path("report/stability.csv").write_text("old")
    run = write_run("a", dict(comic=domain(5)))
    assert [command(run)[0], command(run)[0], Path("report/stability.csv").exists()] == [0, 0, False]


def test_it_needs_neither_torch_nor_a_unicode_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    script = (
        "import sys; sys.argv[0] = 'cddmsl'; from cddmsl.cli import main as cli;"
        "sys.exit(cli.main() or 'torch' in sys.modules)"
    )
    arguments = ["report", write_run(tmp_path / "a", dict(comic=domain(5)), unlabelled=["comic"]), "--paper"]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=tmp_path, text=True)
    assert shown(printed)[0]["AP50 by domain (labelled: voc2007 + voc2012)"][1][-1] == "5.0†"


def test_the_metrics_files_are_read_with_and_without_a_run(report, tmp_path):
    import layouts
    from evaluation.runs import dataset, evaluate, finder

    pictures = layouts.pictures(6)
    test_set = dataset({"art": dict(path=layouts.write_voc(tmp_path / "voc", pictures, "test"))})
    run = dict(config="a.py", checkpoint="a.pth", method="DVA", labelled=["voc"], unlabelled=["art"], trial=False)
    evaluate(test_set, finder(pictures), Path("a"), run=run | dict(config=Path("a.py")))
    evaluate(test_set, finder(pictures), Path("plain"))
    assert {name: scores["run"] for name, scores in json.loads(Path("a/metrics.json").read_text()).items()} == {
        "art": run
    }
    tables, notes = report("a", "plain")
    assert tables["AP50 by domain (labelled: voc)"][1] == ["art", "DVA", "1", "100.0†"]
    assert tables["AP50 by domain (labelled: not recorded)"][1] == ["not recorded", "plain", "2", "100.0"]
    assert note_on("Run 2", notes).count("not recorded") == 2
