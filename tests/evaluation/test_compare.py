"""`cddmsl compare`, on work folders that the metric wrote."""

import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace

import numpy as np
import pytest

import layouts
from cddmsl.cli.main import main
from cddmsl.evaluation.matches import load_matches, save_matches
from cddmsl.evaluation.precision import draw_counts
from evaluation.runs import CLASSES, dataset, evaluate, finder, sloppy

PICTURES = layouts.pictures(12)


@pytest.fixture
def voc(tmp_path):
    return dict(path=layouts.write_voc(tmp_path / "voc", PICTURES, "val"), protocol="voc_area")


@pytest.fixture
def compare(tmp_path, capsys):
    def run(*options):
        capsys.readouterr()
        status = main(["compare", str(tmp_path / "a"), str(tmp_path / "b"), *options])
        output = capsys.readouterr()
        return status, output.err if status else output.out

    return run


def row(output, name):
    (line,) = (line for line in output.splitlines() if line.startswith(f"| {name} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def blind_to(count):
    return [replace(picture, boxes=[]) if n < count else picture for n, picture in enumerate(PICTURES)]


def test_the_interval_is_paired(tmp_path, voc, compare):
    evaluate(dataset({"art": voc}), finder(blind_to(6)), tmp_path / "a")
    evaluate(dataset({"art": voc}), finder(blind_to(4)), tmp_path / "b")
    # Without false positives AP is the recall, so B gains the share of a resample that images 4 and 5 make up.
    low, high = np.percentile(draw_counts(12, 1000, seed=0)[1:, 4:6].sum(axis=1) * 100 / 12, [2.5, 97.5])
    status, output = compare()
    assert status == 0
    assert row(output, "mean AP50") == ["50.0", "66.7", "+16.7", f"{low:+.1f} to {high:+.1f}"]
    assert all(fact in output for fact in ("art", "voc_area", "split val", "12 images", "2 classes"))


def test_moved_data_and_reordered_classes_are_the_same_test(tmp_path, voc, compare):
    shutil.copytree(tmp_path / "voc", tmp_path / "moved")
    moved = dict(voc, path=tmp_path / "moved", protocol="coco")
    evaluate(dataset({"art": dict(voc, protocol="coco")}), finder(blind_to(5), only=["car"]), tmp_path / "a")
    evaluate(dataset({"art": moved}, CLASSES[::-1]), finder(blind_to(5), CLASSES[::-1], ["car"]), tmp_path / "b")
    output = compare()[1]
    for name in ("car", "person", "mean AP50", "mean AP,"):
        assert row(output, name)[2:] == ["+0.0", "+0.0 to +0.0"]


@pytest.mark.parametrize("change", ["protocols", "classes", "images", "boxes", "pixels"])
def test_runs_of_different_tests_are_refused(tmp_path, voc, compare, change):
    evaluate(dataset({"art": voc, "same": voc}), sloppy, tmp_path / "a")
    drawn = layouts.pictures(12)
    if change == "images":
        drawn.pop()
    elif change == "boxes":
        drawn[0].boxes[0] = drawn[0].boxes[0]._replace(x2=60)
    elif change == "pixels":
        drawn[0].pixels //= 4
    options = {"protocols": dict(protocol="voc11"), "classes": dict(classes=["car"])}.get(change, {})
    changed = dict(voc, path=layouts.write_voc(tmp_path / "changed", drawn, "val"), **options)
    evaluate(dataset({"art": changed, "same": voc}), sloppy, tmp_path / "b")
    status, output = compare()
    assert status == 1
    assert "'art'" in output
    assert f"different {change if options else 'images or boxes'}" in output
    assert compare("--domains", "same")[0] == 0


def test_a_domain_of_one_run_only_is_named(tmp_path, voc, compare):
    evaluate(dataset({"art": voc, "extra": voc}), sloppy, tmp_path / "a")
    evaluate(dataset({"art": voc}), sloppy, tmp_path / "b")
    assert compare()[1].endswith("['extra']\n")
    status, output = compare("--domains", "extra")
    assert status == 1
    assert "['art', 'extra']" in output


@pytest.mark.parametrize("damage", ["absent", "empty", "truncated", "flipped", "text", "pickle", "index", "version"])
def test_a_bad_file_is_named(tmp_path, voc, compare, damage):
    evaluate(dataset({"art": voc}), sloppy, tmp_path / "a")
    path, good = tmp_path / "b/matches.npz", (tmp_path / "a/matches.npz").read_bytes()
    path.parent.mkdir()
    middle = len(good) // 2
    contents = dict(empty=b"", truncated=good[:middle], flipped=good[:middle] + b"?" + good[middle + 1 :], text=b"{}")
    if damage in contents:
        path.write_bytes(contents[damage])
    elif damage == "pickle":
        np.savez(path, header=np.array({"version": 1}))
    elif damage == "version":
        np.savez(path, header=np.array('{"version": 2}'))
    elif damage == "index":
        domains = load_matches(tmp_path / "a")
        domains["art"].outcomes["image"][-1] = len(PICTURES)
        save_matches(path.parent, domains)
    status, output = compare()
    assert status == 1
    assert str(path) in output
    assert ("Update cddmsl" if damage == "version" else "cddmsl test") in output


def test_comparing_imports_no_deep_learning_library(tmp_path, voc):
    evaluate(dataset({"art": voc}), sloppy, tmp_path)
    command = [sys.executable, "-X", "importtime", shutil.which("cddmsl", path=sysconfig.get_path("scripts"))]
    files = [tmp_path / "metrics.json", tmp_path / "matches.npz"]
    result = subprocess.run([*command, "compare", *files], capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert imported & {"numpy", "torch", "mmengine"} == {"numpy"}
    assert row(result.stdout, "mean AP50")[2] == "+0.0"
