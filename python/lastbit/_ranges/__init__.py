"""Runs a PyTorch reference on ranges. See docs/reference/references.md.

The reference computes on ordinary tensors, so shapes, types, views, errors and autograd are PyTorch's own.
Beside each storage stands a shadow with the range of each element, which a dispatch mode keeps up to date.
"""

from . import (  # noqa: F401 (each enters its rules in the table)
    composites,
    copies,
    elementwise,
    indexing,
    integers,
    products,
    regrouping,
    scatters,
    sorts_and_extremes,
    statements,
    sums_and_softmax,
)
from .reference import Outcome, Output, Reference
from .state import ReferenceFault

__all__ = [
    "Outcome",
    "Output",
    "Reference",
    "ReferenceFault",
]
