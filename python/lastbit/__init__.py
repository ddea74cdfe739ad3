"""Judges kernels bit for bit against CPU reference models. See docs/python.md."""

from ._arrays import dtype
from ._check import check, replay
from ._core import version as __version__
from ._report import Finding, NotRun, Report, Unsupported
from ._run import run

__all__ = ["Finding", "NotRun", "Report", "Unsupported", "__version__", "check", "dtype", "replay", "run"]
