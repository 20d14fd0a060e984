import json
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cddmsl.evaluation.failures import Failures, Tally
from cddmsl.evaluation.matches import Matches, load_matches
from cddmsl.evaluation.matching import OUTCOME
from cddmsl.evaluation.storing import Destination, DomainResult, store


def result(score, images, **run):
    matches = Matches("coco", "val", ["car"], images, np.ones((1, 1), np.int32), np.zeros(0, OUTCOME))
    failures = Failures(score, Tally(0, 0, 1), {}, [(0, 0)] * 3, [], [])
    return DomainResult({"AP50": score, "run": run, "version": 1}, matches, failures)


def read(folder, name):
    return json.loads((folder / name).read_text())


DOMAINS = st.dictionaries(st.sampled_from("abc"), st.tuples(st.integers(0, 1), st.sampled_from("xy")), min_size=1)


@given(st.lists(st.tuples(st.sampled_from("VW"), DOMAINS, st.booleans()), max_size=5))
def test_no_order_of_tests_loses_a_score_or_mixes_two_checkpoints(tests):
    with tempfile.TemporaryDirectory() as name:
        root, expected, found = Path(name), set(), set()
        for weights, domains, displace in tests:
            results = {domain: result(*own, weights=weights) for domain, own in domains.items()}
            store(Destination(root, root / "scores/more", displace), results)
            expected |= {(weights, domain, *own) for domain, own in domains.items()}
        for folder in (file.parent for file in root.rglob("metrics.json")):
            entries, matches = read(folder, "metrics.json"), load_matches(folder)
            [weights] = {entry["run"]["weights"] for entry in entries.values()}
            for domain, entry in entries.items():
                assert read(folder, "failures.json")["domains"][domain]["threshold"] == entry["AP50"]
                found.add((weights, domain, entry["AP50"], matches[domain].fingerprint))
        assert found == expected


def test_scores_without_a_digest_take_new_domains_of_the_same_file_only(tmp_path):
    destination = Destination(tmp_path, tmp_path / "spare")
    store(destination, {"a": result(1, "x", checkpoint="work_dirs/night/detector.pth")})
    for run, folder in (("night", tmp_path), ("day", tmp_path / "spare")):
        assert store(destination, {"b": result(1, "x", checkpoint=f"/moved/{run}/detector.pth", weights=run)}) == folder


def test_another_programs_files_stay(tmp_path):
    for name, text in (("metrics.json", '{"accuracy": 1}'), ("report.html", "mine")):
        (folder := tmp_path / name).mkdir()
        (folder / name).write_text(text)
        assert store(Destination(folder, folder / "spare"), {"a": result(1, "x")}) == folder / "spare"
        assert (folder / name).read_text() == text
