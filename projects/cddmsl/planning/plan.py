"""Make all the choices of `cddmsl init`, and say why."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.common.mirroring import sided_names
from cddmsl.common.printing import printable
from cddmsl.datasets.formats.source import tidy
from cddmsl.planning import recipes
from cddmsl.planning.hardware import Hardware
from cddmsl.planning.limits import Crowding
from cddmsl.planning.parts import Part, Spec, listing
from cddmsl.planning.recipes import Recipe
from cddmsl.planning.schedule import Schedule, make_schedule
from cddmsl.planning.survey import Survey, survey


@dataclass(frozen=True)
class Plan:
    """`reasons` has a sentence for each choice. They hold none of the user's text, so they can be comments."""

    data: Survey
    descriptions: dict[str, str]
    hardware: Hardware
    recipe: Recipe
    schedule: Schedule
    crowding: Crowding
    mirror: bool
    reasons: dict[str, str]


def make_plan(
    hardware: Hardware,
    labelled: Sequence[Path],
    unlabelled: Sequence[Path],
    tests: Sequence[str] = (),
    classes: Sequence[str] | None = None,
    descriptions: Sequence[str] = (),
    iters: tuple[int, int] | None = None,
    detector: str = "auto",
    aliases: Sequence[str] = (),
    image_folders: Sequence[str] = (),
    mirror: bool = True,
) -> Plan:
    """Texts are as the flags of `cddmsl init` take them, such as `NAME=SET` for `tests`."""
    if iters and (iters[0] < 1 or iters[1] < 0):
        raise InputError(
            f"--iters takes two numbers of steps, the first above 0, such as 400 400, not {iters[0]} {iters[1]}."
        )
    limit = recipes.GPU_VALIDATION_IMAGES if hardware.gpus else recipes.CPU_VALIDATION_IMAGES
    labelled_specs, test_specs = _specs(labelled), _test_sets(tests)
    _add_image_folders(image_folders, labelled_specs, test_specs)
    renamed = dict(_readings(text, "--alias takes OTHER=CLASS")[0] for text in aliases)
    data = survey(labelled_specs, _specs(unlabelled), test_specs, classes, renamed, limit)
    described = _descriptions(descriptions, data)
    if mirror and (sided := sided_names([*data.classes, *described.values()])):
        mirror = False
        data.notes.append(f"No image is mirrored, as these classes tell left from right: {listing(sided)}.")
    crowding = Crowding.of(data.training_records, (record for part in data.tests for record in part.records))
    recipe = recipes.RECIPES[recipes.AUTO if detector == "auto" else detector]
    images, object_size = _count(data.labelled), data.object_size
    small = object_size < recipes.SMALL_OBJECT
    unlabelled_sizes = [len(part.images) for part in data.unlabelled]
    schedule = make_schedule(recipe, hardware, images, unlabelled_sizes, _count(data.tests), small, crowding, iters)

    steps = schedule.burn_in + schedule.joint
    sizing = "as asked" if iters else f"sized for {images:,} labelled images"
    if not iters and steps < schedule.uncut_steps:
        sizing = f"cut from {schedule.uncut_steps:,} to keep a run on this CPU short"
    size = f"{schedule.setup.about}; the median object spans {object_size:.1%} of its image's side"
    if not hardware.gpus and hardware.gflops < recipes.SLOW_CPU_GFLOPS:
        size += ", and this CPU is slow"
    reasons = {
        "Detector": f"{recipe.title}: {recipe.about if detector == 'auto' else 'as asked'}",
        "Image size": size,
        "Limit": f"{crowding.detections:,} detections an image; the fullest one has {crowding.most:,} objects",
        "Schedule": f"{schedule.burn_in:,} steps of burn-in and {schedule.joint:,} joint ones, of {schedule.batch} "
        f"images each; {sizing}",
    }
    return Plan(data, described, hardware, recipe, schedule, crowding, mirror, reasons)


def explanation(plan: Plan, config: Path) -> str:
    data, hardware, schedule = plan.data, plan.hardware, plan.schedule
    duration = f"about {_duration(schedule.training_seconds)} of training"
    least, most = map(_duration, schedule.scoring_seconds)
    if data.tests:
        duration += f" and {least} of scoring" + f" (up to {most} with tiles)" * (most != least)
    if hardware.gpus:
        duration += "; a rough guess, as no run on a GPU has been timed"
    rows = {
        "Classes": listing(data.classes),
        "Labelled": _sizes(data.labelled),
        "Unlabelled": _sizes(data.unlabelled),
        "Scored on": f"{_sizes(data.tests) or 'nothing'}; {data.validation}",
        "Hardware": f"{hardware.name}, {hardware.gflops:,.0f} GFLOP/s in {hardware.precision}",
        **plan.reasons,
        "Time": duration,
    }
    notes = list(dict.fromkeys(data.notes))
    if schedule.scoring_seconds[0] > 60 * recipes.LONG_SCORING_MINUTES:
        notes.append("To score fewer images, train with --cfg-options test_dataloader.dataset.limit=200.")
    lines = [*(f"{title:<12}{text}" for title, text in rows.items()), *(f"{'Note':<12}{note}" for note in notes)]
    command = ["cddmsl", "train", f"./{config}" if str(config).startswith("-") else str(config)]
    if hardware.gpus > 1:
        command = ["torchrun", "--standalone", f"--nproc-per-node={hardware.gpus}", "--no-python", *command]
        command.append("--launcher=pytorch")
    lines += ["", f"Wrote {config}. Train with this command, or add --trial to measure time and memory first:"]
    return "\n".join([*map(printable, lines), "", f"  {shlex.join(command)}"])


def _absolute(path: Path | str) -> str:
    return str(tidy(Path(path).expanduser().absolute()))


def _specs(paths: Iterable[Path]) -> list[Spec]:
    return [{"path": path} for path in dict.fromkeys(map(_absolute, paths))]


def _add_image_folders(texts: Sequence[str], labelled: Sequence[Spec], tests: dict[str, Spec]) -> None:
    """Each text is `SET=DIR`, with a set's path or a test's name, or only `DIR` for the one labelled set."""
    by_path = {spec["path"]: spec for spec in (*tests.values(), *labelled)}
    for text in texts:
        readings = _readings(text, "--images takes DIR or SET=DIR") if "=" in text[1:-1] else []
        known = [
            (spec, folder) for name, folder in readings if (spec := tests.get(name) or by_path.get(_absolute(name)))
        ]
        spec, folder = known[0] if known else (labelled[0], text)
        if not Path(_absolute(folder)).exists():
            raise InputError(f"--images {text}: is no folder. Give DIR, or SET=DIR with a set's path or a test's name.")
        if "images" in spec or (not known and len(labelled) > 1):
            raise InputError(f"--images {text}: say which set it belongs to, as SET=DIR. Each set takes one folder.")
        spec["images"] = _absolute(folder)


def _readings(text: str, flag: str) -> list[tuple[str, str]]:
    """Every way to part `NAME=VALUE`, since either side may hold `=`."""
    cuts = [cut for cut in range(1, len(text) - 1) if text[cut] == "="]
    if not cuts:
        raise InputError(f"{flag}, not {text!r}.")
    return [(text[:cut], text[cut + 1 :]) for cut in cuts]


def _test_sets(texts: Sequence[str]) -> dict[str, Spec]:
    found = {}
    for text in texts:
        readings = [(name, _absolute(path)) for name, path in _readings(text, "--test takes NAME=SET")]
        name, path = next((reading for reading in readings if Path(reading[1]).exists()), readings[0])
        if name in found or name in ("_delete_", "_scope_"):  # MMEngine takes these keys as instructions.
            raise InputError(f"The test name {name!r} is taken. Give each --test a name of its own.")
        found[name] = {"path": path}
    return found


def _descriptions(texts: Sequence[str], data: Survey) -> dict[str, str]:
    found, classes = {}, data.class_list
    for text in texts:
        readings = _readings(text, "--describe takes NAME=WORDS")
        known = [(label, words) for name, words in readings if (label := classes.index(name)) is not None]
        if not known:
            raise InputError(f"--describe names {readings[0][0]!r}, which is no class. Choose from {data.classes}.")
        label, words = known[-1]
        found[data.classes[label]] = words
    return found


def _count(parts: Iterable[Part]) -> int:
    return sum(len(part.images) for part in parts)


def _sizes(parts: Iterable[Part]) -> str:
    return ", ".join(f"{part.name} ({len(part.images):,} image{'s' * (len(part.images) > 1)})" for part in parts)


def _duration(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return f"{minutes / 60:.1f} hours" if minutes > 100 else f"{minutes} minute{'s' * (minutes > 1)}"
