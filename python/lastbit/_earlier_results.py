"""A caller may keep a result, so a later call must not write over it."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ._arrays import Array, arrays_for, bounds, meet
from ._signature import BadResult

RESULTS_KEPT = 16  # Enough for a ring of a few buffers for each output.
BYTES_KEPT = 64 << 20


class Kept(NamedTuple):
    name: str
    place: range
    bits: Array  # Holds on to the memory, so that no allocator may hand it out again.
    copy: Array


class EarlierResults:
    def __init__(self) -> None:
        self.kept: deque[Kept] = deque(maxlen=RESULTS_KEPT)

    def check_and_add(self, outputs: Mapping[str, Array], given: Iterable[Array]) -> None:
        """Views of what the function was `given` are the harness's memory, which it uses again itself."""
        ours = [bounds(array) for array in given]
        new = []
        for name, output in outputs.items():
            arrays, place = arrays_for(output), bounds(output)
            if 0 < output.nbytes <= BYTES_KEPT and not any(meet(place, other) for other in ours):
                bits = arrays.bits(output)
                new.append(Kept(name, place, bits, arrays.copy(bits)))
        # Comparing waits for the GPU, so only memory that has come back is compared.
        suspects = (old for old in self.kept if any(meet(old.place, result.place) for result in new))
        changed = next((old for old in suspects if (old.bits != old.copy).any()), None)
        if changed:
            self.kept.clear()
        self.kept.extend(new)
        while sum(result.copy.nbytes for result in self.kept) > BYTES_KEPT:
            self.kept.popleft()
        if changed:
            raise BadResult(
                f"reused output buffer: the {changed.name} that an earlier call returned was overwritten by "
                f"this one.\nIf that is meant, return a copy, or take out_{changed.name} and write to that."
            )
