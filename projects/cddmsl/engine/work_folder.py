"""One training at a time in a work folder, and what it does with the checkpoints that it finds there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mmengine import Config, dist

from cddmsl.common import checkpoints
from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.output_folder import OutputFolder

LOCK = ".training.lock"


@contextmanager
def lock_folder(folder: str | Path) -> Iterator[None]:
    """Keep other trainings out. All processes of a job must enter, and a job may enter again while it is inside.

    The system frees the lock when its process ends, however that happens. Forked loader workers do not hold it.
    """
    busy = f"Another training is running in {folder}. Wait for it to end, or add --work-dir NEW_FOLDER."
    with ExitStack() as held:
        refusals: list[str] = []
        if dist.is_main_process():
            with collect_problems(refusals):
                held.enter_context(OutputFolder(Path(folder), lock=LOCK).locked(busy))
        if refusals := dist.all_gather_object(refusals)[0]:
            raise InputError(*refusals)
        yield


def claim_folder(folder: Path, exports: Sequence[str], cfg: Config) -> list[Path]:
    """The checkpoints to resume from, best first, or none for a new run. A trial's are deleted, and no other run's.

    The caller holds the folder's lock.
    `cfg.resume` is True for `cfg.load_from` if that is set, as in MMEngine, and otherwise for the newest checkpoint.
    "auto" is always for the newest, so a fine-tuning run that has saved nothing yet starts from its `load_from`.

    Args:
        exports: The names of the job's other files of weights, with the finished run's last.
    """
    resume = cfg.get("resume")
    named = Path(cfg.load_from) if resume is True and cfg.get("load_from") else None
    steps = checkpoints.in_folder(folder)
    found = [*steps, *(folder / name for name in exports if (folder / name).exists())]
    replaces_trial = found and checkpoints.is_trial(found[-1]) and not (resume and cfg.get("trial"))
    of_trial = [path for path in found if replaces_trial and checkpoints.is_trial(path)]
    steps, found = ([path for path in paths if path not in of_trial] for paths in (steps, found))

    finished = any(path.name in exports[-1:] for path in found)
    can_go_on = bool(steps) or not finished
    goes_on = named.resolve().parent == folder.resolve() if named else resume and can_go_on
    if found and not goes_on:
        state = "is finished" if finished else f"stopped after {(steps or found)[-1].name}"
        advice = f"{how_to_resume(cfg)}\n" if can_go_on else ""
        raise InputError(
            f"{folder} holds another run, which {state}.\n{advice}To start anew, add --work-dir NEW_FOLDER."
        )

    dist.barrier()
    if dist.is_main_process():
        for path in [*of_trial, *folder.glob(".*.pth.*.partial")]:  # Partial files are left by a kill in mid-save.
            path.unlink()
    return [named] if named else steps[::-1]


def how_to_resume(cfg: Config) -> str:
    """The commands set `resume_command`, unless a launcher started them."""
    if command := cfg.get("resume_command"):
        return f"To go on with it, type: {command}"
    return "To go on with it, type the same command with --resume."
