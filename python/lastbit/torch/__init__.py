"""`import lastbit.torch` registers our kernels under `torch.ops.lastbit`. See docs/guides/pytorch.md."""

import functools
import operator
from typing import Any

import torch

from .. import _core
from .._given import Given
from .._plan import plan_of
from ._gradient import with_gradient
from ._shapes import empty_outputs
from ._signature import SIGNATURES, Signature


def _plan(signature: Signature, /, *arguments: Any, **keywords: Any) -> _core.Plan:
    parameters = signature.unsigned(keywords) | signature.tensors(arguments)
    order = [*list(signature.inputs)[: len(arguments)], *keywords]
    given = Given(signature.op, (), parameters, order=order)
    pack = operator.itemgetter(0) if signature.returns_one else None
    return plan_of(given, keywords.get("backend"), pack, may_change_arguments=False)


def _register(library: Any, signature: Signature) -> None:
    op = signature.op
    library.define(signature.schema, tags=[torch.Tag.pt2_compliant_tag])
    kernel = _core.PlanCache(op, functools.partial(torch._disable_dynamo(_plan), signature), torch)
    library.impl(op, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"lastbit::{op}", functools.partial(empty_outputs, signature), lib=library)
    if op == "softmax":
        library.impl(op, with_gradient(kernel), "Autograd", with_keyset=True)
    else:
        library.impl(op, torch.library.fallthrough_kernel, "Autograd")


_LIBRARY = torch.library.Library("lastbit", "DEF")
for _signature in SIGNATURES.values():
    _register(_LIBRARY, _signature)
