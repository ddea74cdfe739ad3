"""Runs calls.py on the executor, and prints digests of what each launch was given and of what it left.

To record them anew: run this with --save FILE, then `on_gpu.py FILE > recorded.json` on an H100. FILE holds
other people's code, and stays out of the project.
"""

import argparse
import ctypes
import json
import lzma
import pickle
import re
import traceback
from pathlib import Path
from typing import Any

from on_gpu import digest

import lastbit.ptx
from lastbit.ptx._device import Launch, executor


def code_of(ptx: str) -> bytes:
    """Without what differs from one machine to the next: paths, and the names that are made of them."""
    code = ptx.partition("\t.section\t.debug")[0]
    return re.sub(r"//.*|^\s*\.(file|loc)\b.*|_INTERNAL_\w+|\s", "", code, flags=re.MULTILINE).encode()


class Capture:
    def __init__(self) -> None:
        self.call = ""
        self.digests: dict[str, dict[str, str]] = {}
        self.launches: dict[str, dict[str, Any]] = {}
        self.tensor_maps: dict[bytes, tuple[Any, ...]] = {}
        run, encode = Launch.run, executor().tensor_map

        def tensor_map(*arguments: Any) -> bytes:
            encoded: bytes = encode(*arguments)
            self.tensor_maps[encoded] = arguments
            return encoded

        executor().tensor_map = tensor_map
        Launch.run = lambda launch: self.run(launch, run)  # type: ignore[method-assign, assignment]

    def run(self, launch: Launch, run: Any) -> None:
        places = list(dict.fromkeys((one.address, one.size) for one in launch.memory if one.size > 0))

        def relocated(address: int) -> tuple[int, int] | None:
            found = (
                (index, address - start)
                for index, (start, size) in enumerate(places)
                if 0 <= address - start < size
            )
            return next(found, None)

        def portable(argument: bytes) -> object:
            if argument in self.tensor_maps:
                element, address, *rest = self.tensor_maps[argument]
                return [element, relocated(address), *rest]
            return (len(argument) == 8 and relocated(int.from_bytes(argument, "little"))) or argument

        name = f"{self.call}: {executor().demangle(launch.kernel.name).partition('(')[0]}"
        name += "'" * sum(known.rstrip("'") == name for known in self.digests)
        self.launches[name] = launch._asdict() | {
            "program": launch.program.ptx,
            "kernel": launch.kernel.name,
            "arguments": list(map(portable, launch.arguments)),
            "memory": [ctypes.string_at(*place) for place in places],
            "code": digest([code_of(launch.program.ptx)]),
        }
        self.digests[name] = {"code": self.launches[name]["code"]}
        try:
            run(launch)
        except (lastbit.Unsupported, lastbit.ptx.KernelFault) as error:
            self.digests[name]["result"] = str(error)
        else:
            self.launches[name]["result"] = [ctypes.string_at(*place) for place in places]
            self.digests[name]["result"] = digest(self.launches[name]["result"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", help="by default, all")
    parser.add_argument("--save", type=Path)
    options = parser.parse_args()
    lastbit.ptx.enable()
    import calls

    calls.take_first_configurations()
    capture = Capture()
    for capture.call in options.calls or calls.CALLS:
        try:
            calls.CALLS[capture.call]()
        except Exception:  # Its launches are then missing, and the other calls still run.
            traceback.print_exc()
    if options.save:
        options.save.write_bytes(lzma.compress(pickle.dumps(capture.launches), preset=1))
    print(json.dumps(capture.digests, indent=1))


if __name__ == "__main__":
    main()
