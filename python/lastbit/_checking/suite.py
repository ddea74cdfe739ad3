"""What pytest's command line says of every check in its run."""

import dataclasses

from .options import Folder


@dataclasses.dataclass(frozen=True, eq=False)
class Suite:
    fuzz_seconds: float | None = None
    corpus: Folder = "lastbit-corpus"
    shard: str = "1/1"


# The last one holds. A test may run pytest inside itself.
suites = [Suite()]
