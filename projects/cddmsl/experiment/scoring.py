"""Which folder a checkpoint's scores belong in."""

import hashlib
import os
from pathlib import Path

import torch
from mmengine import Config
from torch import nn

from cddmsl.common.checkpoints import FINAL
from cddmsl.engine.work_folder import LOCK
from cddmsl.evaluation.storing import SCORES, Destination


def destination_of(checkpoint: Path, cfg: Config) -> Destination:
    """Beside the checkpoint, unless the user named a work folder or the checkpoint's folder is read-only."""
    work_dir, home = Path(cfg.work_dir), checkpoint.parent
    named = not _is_default(cfg)
    base = work_dir if named or not os.access(home, os.W_OK) else home
    spare = base / SCORES / checkpoint.stem
    is_final = (base / FINAL).resolve() == checkpoint.resolve()
    # The top of a training's folder is kept for the scores of its finished detector.
    is_free = named and not any((base / name).exists() for name in (FINAL, LOCK))
    return Destination(base if is_final or is_free else spare, spare)


def _is_default(cfg: Config) -> bool:
    """Whether the work folder is the config's own. MMDetection's tools do not record that `--work-dir` was given."""
    if not cfg.filename:
        return False
    default = Config.fromfile(cfg.filename).get("work_dir") or Path("work_dirs", Path(cfg.filename).stem)
    return Path(default).resolve() == Path(cfg.work_dir).resolve()


def weights_digest(detector: nn.Module) -> str:
    """Tells checkpoints apart wherever they lie. Buffers count too, since the class embeddings are among them."""
    digest = hashlib.sha256()
    for tensor in detector.state_dict().values():
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]
