"""Fuzzes the kernel of tests/fuzz/changing.c, whose bugs a test chooses for each run."""

import json
import os
import struct
from pathlib import Path

from conftest import BUILD, read_json

PLUGIN = BUILD / "plugins/changing.so"
COPY = ["cast", "dtype=f32", "to=f32", "--values", "finite", "--layouts", "contiguous"]


def fuzz_words(*more, plugin=PLUGIN, shape=("rows=1..8", "cols=1..8"), cases=100, seed=1):
    repeatable = ["--cases", cases, "--seed", seed, "--jobs", 1, "--json", "report.json"]
    return ["fuzz", *COPY, *shape, "--plugin", plugin, *repeatable, *more]


def with_bugs(*bugs):
    return os.environ | {"BUGS": " ".join(bugs)}


def fuzz(lastbit, bugs, *more, status=0, **settings):
    return lastbit(*fuzz_words(*more, **settings), status=status, env=with_bugs(bugs))


def reported_cases():
    return [Path(finding["case"]) for finding in read_json("report.json")["findings"]]


def bugs_shown_by(path):
    case = read_json(path)
    code = case["tensors"]["x"]["data"][0].split()[0].split("*")[0]
    (first,) = struct.unpack(">f", bytes.fromhex(code.zfill(8)))
    shows = {
        "tail": case["params"]["cols"] % 4 == 3,
        "overflow": first >= 2.0**100,
        "six-cols": case["params"]["cols"] == 6,
        "five-rows": case["params"]["rows"] == 5,
    }
    return {bug for bug, does in shows.items() if does}


def edit(case, **changes):
    """A key that is given None is removed."""
    contents = {key: value for key, value in (read_json(case) | changes).items() if value is not None}
    case.write_text(json.dumps(contents))


def mark(case, **known):
    edit(case, known_failure={"reason": "intended", **known})


def write_own_case(path, rows, cols):
    path.parent.mkdir(parents=True, exist_ok=True)
    case = {
        "format": "lastbit-case",
        "version": 1,
        "op": "cast",
        "note": "written by hand",
        "params": {"rows": rows, "cols": cols, "dtype": "f32", "to": "f32"},
        "tensors": {"x": {"data": [f"40000000*{rows * cols}"]}},
    }
    path.write_text(json.dumps(case))
    return path.read_text()
