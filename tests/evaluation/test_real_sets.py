"""Scores on the real benchmarks' boxes, where those are at hand."""

from pathlib import Path

import numpy as np
import pytest

from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.datasets.records import Kind
from cddmsl.datasets.sets import load_set
from evaluation.references import Scene, eval_map_ap, jittered, our_ap, pycocotools_ap

DATA = Path(__file__).resolve().parents[3] / "shared/data"
COCO_SETS = [f"{name}/instances.json" for name in ("coco", "paintings", "drawings", "weather", "sandstorm")]

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the real sets are not part of the repository")


@pytest.fixture(scope="module", params=[*COCO_SETS, "voc/ImageSets/Main/val.txt", "roads/data.yaml"])
def real(request):
    return load_set(dict(path=DATA / request.param), "test")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ap_equals_the_reference(real, protocol):
    # Each reference knows one kind of ignored box.
    is_coco, classes = protocol.startswith("coco"), len(real.classes)
    ignored = Kind.CROWD if is_coco else Kind.DIFFICULT
    scenes = [one._replace(kinds=np.where(one.kinds, ignored, 0)) for one in jittered(real.records, classes)]
    if is_coco:
        reference = pycocotools_ap(scenes, classes, 100 if protocol == "coco" else 10**6)
    else:
        reference = eval_map_ap(scenes, classes, protocol, True)
    assert 0.05 < np.nanmean(reference[:, 0]) < 0.95
    np.testing.assert_allclose(our_ap(scenes, classes, protocol), reference, rtol=0, atol=1e-6)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ground_truth_scores_100(real, protocol):
    scenes = [
        Scene(one.boxes, one.labels, one.kinds, one.boxes.astype(np.float32), np.ones(len(one.boxes)), one.labels)
        for one in real.records
    ]
    assert np.nanmin(our_ap(scenes, len(real.classes), protocol)) == pytest.approx(1)
