"""What a reference may say about its results. See docs/reference/references.md."""

import sys
from typing import Any, TypeVar

T = TypeVar("T")


def _on_ranges() -> Any:
    """The statements of the run that is in progress, if there is one. PyTorch is not imported to find out."""
    ranges = sys.modules.get(f"{__package__}._ranges")
    return ranges.statements if ranges and ranges.state.current.get(None) else None


def require(condition: Any, why: str) -> None:
    """A finding wherever `condition` is false for every honest kernel. Outside a check, an assertion."""
    if statements := _on_ranges():
        statements.require(condition, why)
    elif not (condition.all() if hasattr(condition, "all") else condition):
        raise AssertionError(why)


def unjudged(value: T, where: Any = True) -> T:
    """`value`, with any result accepted where `where` may be true."""
    statements = _on_ranges()
    return statements.unjudged(value, where) if statements else value
