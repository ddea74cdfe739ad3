"""Judges kernels bit for bit against CPU reference models. See docs/guides/python.md."""

from . import ptx, ref
from ._arrays import dtype
from ._checking.calls import check, fuzz, identify, replay, same
from ._core import version as __version__
from ._judge import judge
from ._op.definition import Op, op
from ._op.inputs import Index, Input, Offsets
from ._report import Finding, Identification, NotRun, PartlyJudged, Report, Unsupported
from ._run import run
from ._statements import require, unjudged

__all__ = [
    "Finding",
    "Identification",
    "Index",
    "Input",
    "NotRun",
    "Offsets",
    "Op",
    "PartlyJudged",
    "Report",
    "Unsupported",
    "__version__",
    "check",
    "dtype",
    "fuzz",
    "identify",
    "judge",
    "op",
    "ptx",
    "ref",
    "replay",
    "require",
    "run",
    "same",
    "unjudged",
]
