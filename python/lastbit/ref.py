"""Built-in ops as steps of your own reference: `lastbit.ref.OP(x, **parameters)`.

An op with one output returns it, and any other a named tuple. FP4 and FP6 elements come as float32 values.
See docs/reference/ranges.md.
"""

import functools
from collections.abc import Callable
from typing import Any

from ._given import simplest_call


def __getattr__(op: str) -> Callable[..., Any]:
    try:
        simplest_call(op)
    except ValueError as error:
        raise AttributeError(str(error)) from None
    from ._ranges.built_in import apply_op

    return functools.partial(apply_op, op)
