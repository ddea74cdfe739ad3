"""What lastbit.require and lastbit.unjudged do while a reference runs on ranges."""

from typing import Any

import numpy as np
import torch

from . import marks
from .arithmetic import choose
from .dispatch import outside
from .formats import anything
from .shadows import attach, integer_ends, read
from .state import Tensor, current


def require(condition: Any, why: str) -> None:
    condition = torch.as_tensor(condition).bool()
    with outside():
        is_false = integer_ends(condition)[1] == 0
    run = current.get()
    run.required |= is_false.size > 0 and not run.is_lost
    if is_false.any() and not run.is_lost:
        run.failed.append((why, tuple(np.argwhere(is_false)[0].tolist())))


def unjudged(value: Tensor, where: Any) -> Tensor:
    out, where = value.clone(), torch.as_tensor(where).bool().expand(value.shape)
    with outside():
        may_be = integer_ends(where)[1] != 0
        if may_be.any():
            attach(out, choose(may_be, anything(out.dtype), read(value)))
            marks.write(out, np.where(may_be, marks.read(out) & ~marks.KEPT, marks.read(out)))
    return out
