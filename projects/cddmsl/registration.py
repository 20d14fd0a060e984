"""Imports every module that adds to a registry."""

from cddmsl.captioning import clipcap
from cddmsl.datasets import domains, pairs, squares, twins
from cddmsl.engine import checkpoints, detection, loop, optim, stages, trial
from cddmsl.evaluation import metric
from cddmsl.models import assigner, backbone, box_heads, cddmsl, faster_rcnn, owlvit, preprocessor, rpn, v2l
from cddmsl.models.objectives import adaptive_teacher, caption_pl, contrastive, distillation
from cddmsl.stylize import cyclegan, training, training_free, unpaired
