"""Non-maximum suppression across classes."""

from mmengine.structures import InstanceData
from torchvision.ops import nms

# Two classes on one object have nearly the same box. A rider and a bicycle seldom pass 0.6.
_SAME_OBJECT_IOU = 0.7


def one_class_each(found: InstanceData) -> InstanceData:
    """Drop each detection that repeats a better one's box. The rest are returned best first."""
    return found[nms(found.bboxes.float(), found.scores.float(), _SAME_OBJECT_IOU)]
