"""The four basic steps, which kernels regroup with the step before."""

import operator

from .arithmetic import U, choose, widened
from .origins import as_scaled, set_origin, terms_of
from .planes import Origin
from .rules import Call, mark_from_each, operand, rule
from .shadows import settle
from .state import Tensor


@rule("add sub rsub")
def _add(call: Call) -> Tensor:
    """A kernel may add three terms in another order, and may divide by a common factor after it adds."""
    out = call.run()
    if out.numel() and not call.is_integer(out):
        given = call.args[1::-1] if call.name == "rsub" else call.args[:2]
        alpha = call.args[2] if len(call.args) > 2 else call.kwargs.get("alpha", 1)
        terms = [operand(value, out.dtype) for value in given]
        parts = [terms_of(value) for value in given]
        if alpha != 1:
            terms[1], parts[1] = terms[1] * alpha, ()
        if call.name != "add":
            terms[1], parts[1] = -terms[1], tuple(-part for part in parts[1])
        total = terms[0] + terms[1]
        for pair, third in zip(parts, reversed(terms), strict=True):
            if pair:
                total = total | (pair[0] + (pair[1] + third)) | (pair[1] + (pair[0] + third))
        if out.dtype.is_floating_point and not call.is_exact():
            total = choose(total.is_decided(), total, widened(total, 6 * U))
        settle(out, total)
        set_origin(out, Origin(terms=tuple(terms)))
    mark_from_each(call, out)
    return out


@rule("mul div")
def _scale(call: Call) -> Tensor:
    """A kernel may scale the terms of a sum in place of the sum, as in q * scale - zero * scale."""
    out, (a, b) = call.run(), call.args
    if out.numel() and not call.is_integer(out):
        step = operator.mul if call.name == "mul" else operator.truediv
        x = operand(a, out.dtype, rounds_numbers=False)
        if a is b:
            settle(out, step(x, x))
            set_origin(out, Origin("square"))
        else:
            y = operand(b, out.dtype, rounds_numbers=False)
            settle(out, step(as_scaled(a, x, by=b), as_scaled(b, y, by=a) if call.name == "mul" else y))
    mark_from_each(call, out)
    return out
