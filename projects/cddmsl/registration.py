"""Imports every module that adds to a registry. The registries import this one at their first look-up."""

import cddmsl.models.detectors.faster_rcnn.detector
import cddmsl.models.detectors.owlvit.detector
from cddmsl.datasets import domains, pairs, squares, twins
from cddmsl.engine import checkpoint_hook, loop, optim
from cddmsl.experiment import stages
from cddmsl.models import preprocessor
from cddmsl.models.detectors.faster_rcnn import assigner, backbone, box_heads, rpn
from cddmsl.models.objectives import adaptive_teacher, caption_pl, contrastive, distillation
from cddmsl.stylize import cyclegan, training, training_free, unpaired
