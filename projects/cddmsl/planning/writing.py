"""A plan as files: the config, and a folder beside it with the configs that it inherits and its lists of images."""

import ast
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from cddmsl.common.config_text import assignment
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS, written_whole
from cddmsl.datasets.subsets import list_text
from cddmsl.planning.limits import owlvit_options
from cddmsl.planning.parts import Part, Spec
from cddmsl.planning.plan import Plan

_BASES = CONFIGS / "_base_"


def require_free(config: Path) -> None:
    if config.suffix != ".py":
        raise InputError(f"{config}: a config is a Python file. End --out with .py.")
    if os.path.lexists(config):
        raise InputError(f"{config} exists. Remove it, or choose another --out.")


def write(plan: Plan, config: Path) -> None:
    """Write everything or, if that would replace other content, nothing. `config` is absolute."""
    folder = config.with_name(re.sub(r"[^\w-]", "_", config.stem) + "_base")
    bases = [base for name in (plan.recipe.base, plan.recipe.teacher) if name for base in _inherited(_BASES / name)]
    files = {folder / base.relative_to(_BASES): base.read_bytes() for base in bases}

    def specs(parts: list[Part]) -> dict[str, Spec]:
        made = {part.name: dict(part.spec) for part in parts}
        for part in parts:
            if images := part.images if part.only else part.without:
                content = list_text(Path(part.spec["path"]), images).encode()
                # Named by content, so a second `init` never changes the list that an earlier run's config names.
                files[file := folder / f"images_{hashlib.sha256(content).hexdigest()[:8]}.json"] = content
                made[part.name]["only" if part.only else "without"] = str(file)
        return made

    data = plan.data
    training = {"labelled": specs(data.labelled), "taught": specs(data.unlabelled)}
    text = _text(plan, folder, training, specs(data.tests))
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
    found = [config]
    for statement in ast.parse(config.read_bytes()).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="_base_")], value=value):
                names = ast.literal_eval(value)
                for name in [names] if isinstance(names, str) else names:
                    found += _inherited(Path(os.path.normpath(config.parent / name)))
    return found


def _text(plan: Plan, folder: Path, training: dict[str, Any], domains: dict[str, Any]) -> str:
    data, schedule, reasons = plan.data, plan.schedule, plan.reasons
    model: dict[str, Any] = {"classes": data.classes, "descriptions": plan.descriptions, "aliases": data.aliases}
    model = {key: value for key, value in model.items() if value} | {"one_class": True}
    model |= {} if plan.mirror else {"mirror": False}
    base, teacher = f"{folder.name}/{plan.recipe.base}", {}
    if plan.recipe.teacher:
        options = owlvit_options(plan.crowding)
        teacher["teacher"] = {"config": str(folder / plan.recipe.teacher)} | ({"options": options} if options else {})
    workers = {"num_workers": 4} if plan.hardware.gpus else {}
    listed = any(part.only or part.without for part in (*data.labelled, *data.unlabelled, *data.tests))
    sections: list[tuple[str, dict[str, Any]]] = [
        (f"{reasons['Detector']}.\n# Whatever is not set below comes from this file.", {"_base_": base}),
        (
            'A class whose name says little can have words: descriptions={"c1": "a rusty bolt"}.',
            {"model": model},
        ),
        (
            "After burn-in, a teacher labels the `taught` images, and they are trained on too."
            + " `without` lists images that are kept for testing." * listed,
            {"train_dataloader": {"batch_size": schedule.batch, **workers, "dataset": training}},
        ),
        (
            "Scored when training ends." + " `only` lists the images to take." * listed,
            {"test_dataloader": {**workers, "dataset": {"domains": domains}}},
        ),
        (
            f"{reasons['Schedule']}.",
            {"train_cfg": {"burn_in_iters": schedule.burn_in, "max_iters": schedule.burn_in + schedule.joint}},
        ),
        ("The teacher is trained first, from this config.", teacher),
        (f"{reasons['Image size']}.\n# At most {reasons['Limit']}.", dict(schedule.setup.settings)),
    ]
    blocks = [
        "\n".join([f"# {comment}", *(assignment(*setting) for setting in settings.items())])
        for comment, settings in sections
        if settings
    ]
    return "\n\n".join(['"""Written by `cddmsl init`, and yours to edit."""', *blocks]) + "\n"
