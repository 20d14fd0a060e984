"""Imports every module that adds to a registry."""

from cddmsl.captioning import clipcap
from cddmsl.common import checkpoints
from cddmsl.datasets import domains, pairs, squares, twins
from cddmsl.engine import loop, optim, trial
from cddmsl.evaluation import metric
from cddmsl.experiment import hooks as stages
from cddmsl.experiment import runner as detection
from cddmsl.models import cddmsl, preprocessor
from cddmsl.models.detectors.faster_rcnn import assigner, backbone, box_heads, rpn
from cddmsl.models.detectors.faster_rcnn import detector as faster_rcnn
from cddmsl.models.detectors.owlvit import detector as owlvit
from cddmsl.models.language import v2l
from cddmsl.models.objectives import adaptive_teacher, caption_pl, contrastive, distillation
from cddmsl.stylize import cyclegan, training, training_free, unpaired
