"""A plan as files: the config, and a folder beside it with the configs that it inherits and its lists of images."""

import hashlib
import os
import re
import textwrap
from pathlib import Path
from typing import Any

from mmengine import Config

from cddmsl.common.config_text import assignment
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS, written_whole
from cddmsl.datasets.subsets import list_text
from cddmsl.planning.limits import Crowding, owlvit_options
from cddmsl.planning.parts import Part, Spec
from cddmsl.planning.plan import Plan

_BASES = CONFIGS / "_base_"
_MODEL = """The detector finds these classes, and `one_class` makes it give each object only one of them.
You can explain a class whose name says little, as in descriptions={"c1": "a rusty bolt"}."""
_TRAINING = """The `labelled` sets have boxes. The `taught` sets have none: a teacher model predicts their boxes, \
and the detector is then trained on those too. If a set has `without`, the images in that list are not trained on."""
_TESTING = "The detector is scored on these sets. If a set has `only`, just the images in that list are scored."


def require_free(config: Path) -> None:
    if config.suffix != ".py":
        raise InputError(f"{config}: a config is a Python file. End --out with .py.")
    if os.path.lexists(config):
        raise InputError(f"{config} exists. Remove it, or choose another --out.")


def write(plan: Plan, config: Path, descriptions: dict[str, str], mirror: bool) -> None:
    """Write everything or, if that would replace other content, nothing. `config` is absolute."""
    data, recipe, schedule, reasons = plan.data, plan.recipe, plan.schedule, plan.reasons
    folder = config.with_name(re.sub(r"[^\w-]", "_", config.stem) + "_base")
    bases = [base for name in (recipe.base, recipe.teacher) if name for base in _inherited(_BASES / name)]
    files = {folder / base.relative_to(_BASES): base.read_bytes() for base in bases}

    def specs(parts: list[Part]) -> dict[str, Spec]:
        made = {part.name: dict(part.spec) for part in parts}
        for part in parts:
            if images := part.images if part.only else part.without:
                content = list_text(Path(part.spec["path"]), images).encode()
                # Named by content, so a second `init` never changes the list that an earlier run's config names.
                file = folder / f"images_{hashlib.sha256(content).hexdigest()[:8]}.json"
                files[file] = content
                made[part.name]["only" if part.only else "without"] = str(file)
        return made

    model = _given(classes=list(data.classes.names), descriptions=descriptions, aliases=data.aliases, one_class=True)
    workers = {"num_workers": 4} if plan.hardware.gpus else {}
    training = {"labelled": specs(data.labelled), "taught": specs(data.unlabelled)}
    stages = {"burn_in_iters": schedule.burn_in, "max_iters": schedule.burn_in + schedule.joint}
    teacher = recipe.teacher and _given(config=str(folder / recipe.teacher), options=owlvit_options(Crowding.of(data)))
    sizes = {f"_base_.{key}" if "." in key else key: value for key, value in plan.setup.settings.items()}
    sections: dict[str, dict[str, Any]] = {
        f"{recipe.about}\n`_base_` names the file with all other settings.": {"_base_": f"{folder.name}/{recipe.base}"},
        _MODEL: {"model": model if mirror else model | {"mirror": False}},
        _TRAINING: {"train_dataloader": {"batch_size": schedule.batch, **workers, "dataset": training}},
        _TESTING: {"test_dataloader": {**workers, "dataset": {"domains": specs(data.tests)}}},
        reasons["Schedule"]: {"train_cfg": stages},
        "The teacher is trained first, from this config.": _given(teacher=teacher),
        f"{reasons['Image size']}\n{reasons['Limit']}": sizes,
    }
    blocks = [_block(comment, settings) for comment, settings in sections.items() if settings]
    text = "\n".join(['"""`cddmsl init` wrote this config. You may edit it."""\n', *blocks])

    require_free(config)
    if changed := [file for file, content in files.items() if file.exists() and file.read_bytes() != content]:
        raise InputError(
            f"{changed[0]} was edited, or is from another version. Move {folder} away, or choose another --out."
        )
    for file, content in (files | {config: text.encode()}).items():
        with written_whole(file) as partial:
            partial.write_bytes(content)


def _inherited(config: Path) -> list[Path]:
    """The file, and all that it inherits."""
    bases = [Path(os.path.normpath(config.parent / name)) for name in Config._get_base_files(str(config))]
    return [config, *(file for base in bases for file in _inherited(base))]


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value}


def _block(comment: str, settings: dict[str, Any]) -> str:
    lines = [f"# {line}" for paragraph in comment.splitlines() for line in textwrap.wrap(paragraph, 110)]
    return "\n".join([*lines, *(assignment(name, value) for name, value in settings.items()), ""])
