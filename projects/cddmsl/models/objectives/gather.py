"""Losses over the rows of all processes."""

import torch
from mmengine import dist
from torch import Tensor
from torch.nn import functional as F


def rows_of_all_processes(rows: Tensor) -> Tensor:
    """(n, C), where n may differ between processes -> (sum of n, C).

    Every process then computes the same loss, and passes back the gradient of its own rows alone. DDP averages
    those shares where it should add them, so the gradient is multiplied by the number of processes.
    """
    rank, processes = dist.get_dist_info()
    if processes == 1:
        return rows
    lengths = torch.cat(dist.all_gather(torch.tensor([len(rows)], device=rows.device))).tolist()
    constant = rows.detach()
    padded = dist.all_gather(F.pad(constant, (0, 0, 0, max(*lengths, 1) - len(rows))))
    shares = [share[:length] for share, length in zip(padded, lengths, strict=True)]
    shares[rank] = constant + processes * (rows - constant)
    return torch.cat(shares)
