"""Refuse a config key that nothing reads, and name the nearest valid one."""

import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from mmdet import registry
from mmengine import Config
from mmengine.registry import Registry
from mmengine.runner import LogProcessor, Runner, set_random_seed
from torch.utils.data import DataLoader

from cddmsl.common.errors import InputError
from cddmsl.datasets.mosaic import Mosaic
from cddmsl.datasets.pairs import switched_on
from cddmsl.datasets.unlabelled import UnlabelledPairs
from cddmsl.models.settings import DEFAULT_DETECTOR
from cddmsl.models.tiles import Tiles

_REGISTRIES = [value for value in vars(registry).values() if isinstance(value, Registry)]
_TEXT_AND_COMMENTS = re.compile(r'(?s:""".*?""")|"[^"\n]*"|\'[^\'\n]*\'|#.*')
_OWN_KEYS = (
    *("runner_type", "custom_imports", "method", "teacher", "mapper", "validation", "input_size", "score_start"),
    *("weight_sources", "benchmark", "from_burn_in", "trial", "resume_command"),
)
_STOCK_KEYS = ("model_wrapper_cfg", "compile", "tta_model", "tta_pipeline", "backend_args", "find_unused_parameters")
_LOADER = (DataLoader, "diff_rank_seed", "num_batch_per_epoch")
_NMS = ("nms_pre", "max_per_img", "nms", "min_bbox_size")
# The sections that no constructor's signature describes, by a pattern of their dotted path. Each has names,
# and callables whose arguments are valid.
_SECTIONS: dict[str, tuple] = {
    r"(mapper\.)?train_dataloader|(val|test)_dataloader": _LOADER,
    r"teacher": ("tiles", "score_thr", "checkpoint", "config", "options"),
    r"(model|teacher)\.tiles": (Tiles,),
    r"train_dataloader\.dataset\.mosaic": (Mosaic,),
    r"PairDataset\.unlabelled\.[^.]+": (UnlabelledPairs,),
    r"mapper": ("captions", "model", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler"),
    r"mapper\.captions": ("path", "images", "source"),
    r"log_processor": ("type", LogProcessor),
    r"custom_imports": ("imports", "allow_failed_imports"),
    r".*\.clip_grad": ("type", "max_norm", "norm_type", "error_if_nonfinite", "foreach", "clip_value"),
    r"randomness": (set_random_seed,),
    r"env_cfg": ("cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"),
    r"auto_scale_lr": ("enable", "base_batch_size"),
    r"FasterRCNNC4\.train_cfg": ("rpn", "rpn_proposal", "rcnn"),
    r"FasterRCNNC4\.train_cfg\.(rpn|rcnn)": ("assigner", "sampler"),
    r"FasterRCNNC4\..*\.sampler": ("type", "num", "pos_fraction", "neg_pos_ub", "add_gt_as_proposals"),
    r"FasterRCNNC4\..*\.nms": ("type", "iou_threshold"),
    r"FasterRCNNC4\.test_cfg": ("rpn", "rcnn"),
    r"FasterRCNNC4\.(train_cfg\.rpn_proposal|test_cfg\.rpn)": _NMS,
    r"FasterRCNNC4\.test_cfg\.rcnn": ("score_thr", "nms_iou", "max_per_img"),
    r"OwlViT\.backbone": ("trained_layers", "with_cp"),
    r"OwlViT\.train_cfg": ("assigner", "loss_cls", "loss_bbox", "loss_iou", "proposals"),
    r"OwlViT\.test_cfg": ("score_thr", "nms_pre", "nms_iou", "max_per_img"),
    r"(mapper\.)?optim_wrapper\.paramwise_cfg\.custom_keys\.[^.]+": ("lr_mult", "decay_mult"),
}
# MMDetection's configs set these, with values that ask for nothing.
_WITHOUT_EFFECT = {"allowed_border": -1, "pos_weight": -1, "debug": False}
# Each entry of these needs a `type`, so one without is a misspelt name.
_NAMED_PARTS = r"default_hooks|model\.objectives|train_dataloader\.dataset\.twins"
# Their keys are the user's names, or are checked where they are read.
_FREE = r"model\.(aliases|descriptions)|.*\.dataset\.(aliases|labelled|taught|domains|test)|teacher\.options|validation"


def check_keys(cfg: Config) -> None:
    known = {*_arguments(Runner), *_OWN_KEYS, *_STOCK_KEYS}
    if not cfg.get("train_dataloader"):
        known.add("score_thr")  # Of the ready-made detector.
    code = _TEXT_AND_COMMENTS.sub("", cfg.text)
    # A name that the config itself reads is one of its variables, as `data_root` is in MMDetection's configs.
    variables = set(re.findall(r"(?:_base_\.|(?<![\w.]))(\w+)\b(?!\s*=[^=])", code))
    problems = [_unknown("", key, known) for key in cfg if key not in known | variables and key[0] != "_"]
    for key in known & cfg.keys():
        problems += _problems(cfg[key], key, key)
    if problems:
        raise InputError(*sorted(problems))


def refuse_unused(cfg: Config) -> None:
    """Valid keys that this run would ignore. With `objectives=None`, leaving their data unused is what was asked."""
    dataset, teacher = (cfg.get("train_dataloader") or {}).get("dataset", {}), cfg.get("teacher") or {}
    problems = []
    if not switched_on(cfg.model.get("objectives")) and (teacher or "objectives" not in cfg.model):
        problems += [
            f"train_dataloader.dataset.{key} is read only by model.objectives, and this config has none. "
            "For images that the teacher labels, use train_dataloader.dataset.taught."
            for key in ("twins", "unlabelled")
            if switched_on(dataset.get(key))
        ]
    if teacher.get("options") and not teacher.get("config"):
        problems.append("teacher.options changes the config that teacher.config names. Set that, or remove them.")
    pipeline = (cfg.get("test_dataloader") or {}).get("dataset", {}).get("pipeline", ())
    if cfg.get("input_size") is not None and all(step["type"] != "FitSquare" for step in pipeline):
        problems.append(
            "input_size is read only by OWL-ViT's FitSquare step. For this detector, set "
            "train_dataloader.dataset.pipeline.0.scales and test_dataloader.dataset.pipeline.1.scale."
        )
    if problems:
        raise InputError(*problems)


def _problems(value: Any, path: str, in_part: str) -> Iterator[str]:
    """`in_part` is the path from the nearest registered part that holds `value`, starting with that part's type."""
    if isinstance(value, list | tuple):
        for number, item in enumerate(value):
            yield from _problems(item, f"{path}.{number}", in_part)
    if not isinstance(value, Mapping) or re.fullmatch(_FREE, path):
        return
    readers = next(
        (keys for name, keys in _SECTIONS.items() if re.fullmatch(name, path) or re.fullmatch(name, in_part)), ()
    )
    if isinstance(kind := value.get("type"), str) and not readers:
        kinds = [kind, value.get("detector", DEFAULT_DETECTOR)] if kind == "CDDMSL" else [kind]
        parts = [_registered(name) for name in kinds]
        if None in parts:
            names = [name for own in _REGISTRIES for level in (own, own.root) for name in level.module_dict]
            name = kinds[parts.index(None)]
            yield f"{path} has the type {name!r}, which is not registered.{_hint(name, names)}"
            return
        readers, in_part = ("type", "_scope_", *parts), kinds[-1]
        if path.endswith("optim_wrapper"):
            readers += ("constructor", "paramwise_cfg")
        elif kind.endswith("Resize"):
            readers += (_registered("Resize"),)  # The random ones pass their other keywords to it.
        elif kind not in ("CDDMSL", "SafeCheckpointHook") and _takes_anything(parts[0]):
            readers = ()
    valid = {key for reader in readers for key in ([reader] if isinstance(reader, str) else _arguments(reader))}
    for key, item in value.items():
        if valid and key not in valid and _WITHOUT_EFFECT.get(key, ...) != item:
            yield _unknown(f"{path}.", key, valid)
        elif re.fullmatch(_NAMED_PARTS, path) and item and not (isinstance(item, Mapping) and "type" in item):
            yield f"{path}.{key} has no `type`.{_hint(key, value.keys() - {key})}"
        else:
            yield from _problems(item, f"{path}.{key}", f"{in_part}.{str(key).replace('.', '_')}")


def _registered(name: str) -> Any:
    """`get` also knows scopes and dotted names, but is slow."""
    found = (level.module_dict.get(name) for own in _REGISTRIES for level in (own, own.root))
    return next(filter(None, found), None) or next(filter(None, (own.get(name) for own in _REGISTRIES)), None)


def _signatures(reader: Any) -> Iterator[list[inspect.Parameter]]:
    """Its own, and those of the base classes to which it passes further keywords."""
    functions = (
        [vars(c)["__init__"] for c in reader.__mro__[:-1] if "__init__" in vars(c)]
        if isinstance(reader, type)
        else [reader]
    )
    for function in functions:
        yield (parameters := list(inspect.signature(function).parameters.values()))
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            return


def _arguments(reader: Any) -> set[str]:
    return {p.name for own in _signatures(reader) for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)} - {
        "self"
    }


def _takes_anything(reader: Any) -> bool:
    return any(parameter.kind == parameter.VAR_KEYWORD for parameter in [[], *_signatures(reader)][-1])


def _unknown(prefix: str, key: str, valid: Collection[str]) -> str:
    hint = _hint(key, valid) or f" Remove it, or choose from {', '.join(sorted(set(valid) - {'_scope_'}))}."
    return f"The config has {prefix}{key}, which nothing reads.{hint}"


def _hint(name: str, valid: Collection[str]) -> str:
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(name), list(valid), n=1))
