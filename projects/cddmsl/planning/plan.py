"""Make all the choices of `cddmsl init`, and say why."""

import shlex
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cddmsl.common.printing import printable
from cddmsl.datasets.records import Kind
from cddmsl.planning import limits, recipes
from cddmsl.planning.hardware import Hardware
from cddmsl.planning.parts import Part, Survey, listing, records_of
from cddmsl.planning.schedule import Schedule, make_schedule


@dataclass(frozen=True)
class Plan:
    """`reasons` explains each choice. It holds none of the user's text, so it can go into comments."""

    data: Survey
    hardware: Hardware
    recipe: recipes.Recipe
    setup: recipes.Setup
    schedule: Schedule
    reasons: dict[str, str]


def make_plan(data: Survey, hardware: Hardware, detector: str, iters: tuple[int, int] | None) -> Plan:
    records, crowding = records_of(data.labelled), limits.Crowding.of(data)
    sides = [(own.boxes[:, 2:] - own.boxes[:, :2])[own.kinds != Kind.CROWD] / own.size for own in records]
    object_size = np.median(np.concatenate(sides).prod(1)) ** 0.5  # As a share of the image's side.
    situation = ("gpu" if hardware.gpus else "cpu") + ("_small_objects" if object_size < recipes.SMALL_OBJECT else "")
    recipe = recipes.RECIPES[detector]
    fit = limits.fit_owlvit if detector == "owlvit" else limits.fit_resnet
    setup = fit(recipe.setups.get("slow_cpu" if hardware.is_slow_cpu else situation, recipe.setups["cpu"]), crowding)
    unlabelled = [len(part.records) for part in data.unlabelled]
    schedule = make_schedule(recipe, setup, hardware, len(records), unlabelled, iters)

    length = "You chose this length with --iters." if iters else f"This length suits {len(records):,} labelled images."
    if not iters and schedule.burn_in + schedule.joint < schedule.uncut_steps:
        length = f"A faster machine would get {schedule.uncut_steps:,} steps in all."
    size = f"squares of {setup.side} px" if detector == "owlvit" else f"{setup.side} px on the short side"
    tiles = " This CPU is slow, so the number of tiles is kept low." * hardware.is_slow_cpu
    reasons = {
        "Detector": recipe.about,
        "Image size": f"Images are scaled to {size}. A typical object covers {object_size:.1%} of its image's side. "
        f"Where the detector finds small objects, it also searches tiles: enlarged parts of the image.{tiles}",
        "Limit": f"The detector reports up to {crowding.detections:,} objects in an image. Your fullest image has "
        f"{crowding.most:,}.",
        "Schedule": f"Training starts with the burn-in: {schedule.burn_in:,} steps on the labelled images alone. "
        f"Then a teacher model predicts boxes for the unlabelled images, and {schedule.joint:,} more steps train on "
        f"both kinds of image. Each step takes {schedule.batch} images. {length}",
    }
    return Plan(data, hardware, recipe, setup, schedule, reasons)


def explanation(plan: Plan, config: Path) -> str:
    data, hardware, schedule = plan.data, plan.hardware, plan.schedule
    scoring = schedule.scoring_seconds * len(records_of(data.tests))
    least, most = _duration(scoring), _duration(scoring * (1 + plan.setup.tiles / plan.setup.test_image))
    time = f"Training takes about {_duration(schedule.training_seconds)}."
    if data.tests:
        time += f" Scoring takes about {least}" + ("." if most == least else f", or up to {most} with tiles.")
    if hardware.gpus:
        time += " This is a rough guess, because no run on a GPU has been timed."
    rows = {
        "Classes": listing(data.classes.names),
        "Labelled": _sizes(data.labelled),
        "Unlabelled": _sizes(data.unlabelled),
        "Scored on": " ".join([f"{_sizes(data.tests) or 'No images'}.", *data.validation]),
        "Hardware": f"{hardware.name}, {hardware.gflops:,.0f} GFLOP/s in {hardware.precision}",
        **plan.reasons,
        "Time": time,
    }
    wrapper = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
    lines = [f"{title:<12}" + f"\n{'':<12}".join(wrapper.wrap(printable(text))) for title, text in rows.items()]
    notes = list(dict.fromkeys(data.notes))
    if scoring > 60 * recipes.LONG_SCORING_MINUTES:
        notes.append("To score fewer images, train with --cfg-options test_dataloader.dataset.limit=200.")
    lines += [f"{'Note':<12}{printable(note)}" for note in notes]  # Not wrapped, so that their flags can be copied.
    command = ["cddmsl", "train", f"./{config}" if str(config).startswith("-") else str(config)]
    if hardware.gpus > 1:
        torchrun = ["torchrun", "--standalone", f"--nproc-per-node={hardware.gpus}", "--no-python"]
        command = [*torchrun, *command, "--launcher=pytorch"]
    advice = f"Wrote {config}. Train with this command, or add --trial to measure time and memory first:"
    return "\n".join([*lines, "", printable(advice), "", f"  {shlex.join(command)}"])


def _sizes(parts: Iterable[Part]) -> str:
    return ", ".join(f"{part.name} ({len(part.records):,} image{'s' * (len(part.records) > 1)})" for part in parts)


def _duration(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return f"{minutes / 60:.1f} hours" if minutes > 100 else f"{minutes} minute{'s' * (minutes > 1)}"
