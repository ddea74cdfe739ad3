"""Strided layouts, preconditions for each tensor and in-place calls, on the command line."""

import json
import os
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
from conftest import BUILD, ROOT, read_json

PLUGIN = BUILD / "tests/plugins/strided.emu.so"
CHECK = ("transpose", "batch=0..4", "rows=0..9", "cols=0..9", "--plugin", PLUGIN, "--cases", 200, "--jobs", 1)
SOFTMAX = ("softmax", "dtype=f32", "to=f32", "batch=1..2", "rows=1..4", "cols=1..70", "--cases", 40)


def with_fault(name):
    return os.environ | {"STRIDED_FAULT": name}


def findings_in(path):
    return [
        one | {fact["label"]: fact["text"] for fact in one["facts"]} for one in read_json(path)["findings"]
    ]


def saved_cases(folder="lastbit-findings"):
    cases = {path: read_json(path) for path in Path(folder).glob("*.json")}
    for case in cases.values():
        jsonschema.validate(case, read_json(ROOT / "corpus/case.schema.json"))
    return cases


@pytest.mark.parametrize("layouts", ["sliced", "strided", "column_major", "aligned,x=strided"])
def test_a_kernel_that_follows_its_strides_passes(lastbit, layouts):
    out = lastbit("check", *CHECK, "--layouts", layouts).stdout
    assert "refused" not in out and f"--layouts {layouts}\n" in out


def test_a_pass_says_which_layouts_were_not_drawn(lastbit):
    out = lastbit("check", *CHECK, env=with_fault("adjacent")).stdout
    assert "Layouts not drawn: sliced, strided, column_major. To draw all, add --layouts strided\n" in out
    out = lastbit("check", *CHECK, "--layouts", "x=strided", "--html", "page.html").stdout
    assert "Layouts not drawn for y: " in out and "Layouts not drawn for y: " in Path("page.html").read_text()
    assert "not drawn" not in lastbit("check", *CHECK, "--layouts", "strided").stdout


@pytest.mark.parametrize(
    ("fault", "layouts", "tensor", "extents"),
    [
        ("batch", "sliced", "x", [2, 1, 1]),
        ("adjacent", "strided", "x", [1, 1, 2]),
        ("adjacent-output", "y=strided", "y", [1, 2, 1]),
    ],
)
def test_an_ignored_stride_is_caught_shrunk_and_replayed(lastbit, fault, layouts, tensor, extents):
    env = with_fault(fault)
    out = lastbit("check", *CHECK, "--layouts", layouts, "--html", "page.html", status=1, env=env).stdout
    assert re.search(rf"layout +{tensor} is \S+ with strides of \(", out)
    assert "with strides of" in Path("page.html").read_text()
    shapes = []
    for path, case in saved_cases().items():
        shapes.append([case["params"][name] for name in ("batch", "rows", "cols")])
        assert case["version"] == 2
        assert [name for name, entry in case["tensors"].items() if "strides" in entry] == [tensor]
        lastbit("replay", path, "--plugin", PLUGIN, status=1, env=env)
        lastbit("replay", path, "--plugin", PLUGIN)
        assert "LB_SUBJECT_STRIDES" in lastbit("replay", path, "--backend", "emu", status=2).stdout
    assert extents in shapes


def test_the_emulator_bounds_a_tensor_by_its_strides(lastbit):
    case = {"format": "lastbit-case", "version": 2, "op": "transpose"}
    case |= {"params": {"batch": 1, "rows": 1, "cols": 2}}
    case |= {"tensors": {"x": {"strides": [0, 0, 0], "data": ["3f800000*2"]}}}
    Path("case.json").write_text(json.dumps(case))
    lastbit("replay", "case.json", "--plugin", PLUGIN)
    out = lastbit("replay", "case.json", "--plugin", PLUGIN, status=1, env=with_fault("adjacent")).stdout
    assert "read outside x" in out


def test_fuzzing_finds_an_ignored_stride(lastbit):
    lastbit("fuzz", *CHECK, "--seed", 1, "--layouts", "strided", "--corpus", "right")
    out = lastbit(
        "fuzz", *CHECK, "--seed", 1, "--layouts", "sliced", status=1, env=with_fault("batch")
    ).stdout
    assert "with strides of" in out


def test_layouts_that_the_subject_cannot_take_are_no_pass(lastbit):
    ours = lastbit("check", "transpose", "--backend", "emu", "--layouts", "x=strided", status=2)
    assert "emu cannot take the layouts x=strided" in ours.stderr
    rows_only = lastbit("check", *CHECK, "--layouts", "strided", status=2, env=with_fault("output-in-rows"))
    assert re.search(r"every case with .* y was refused", rows_only.stdout)
    lastbit("check", *CHECK, "--layouts", "x=strided", env=with_fault("output-in-rows"))
    lastbit("check", *CHECK, "--layouts", "column_major", "--large", status=2)


@pytest.mark.parametrize(
    ("option", "words", "error"),
    [
        ("--layouts", "z=strided", "names 'z', which is no tensor of softmax"),
        ("--layouts", "x=diagonal", "column_major"),
        ("--layouts", "x=any,x=aligned", "names x twice"),
        ("--values", "y=finite", "names 'y', which is no input of softmax"),
        ("--in-place", "x=y", "names 'x', which is no output of softmax"),
        ("--in-place", "y", "OUTPUT=INPUT"),
        ("--in-place", "lse=x", "cannot be in place of x"),
        ("--in-place", "y=z", "which the call lacks"),
    ],
)
def test_a_wrong_precondition_is_named(lastbit, option, words, error):
    assert error in lastbit("check", *SOFTMAX, "--backend", "ref", option, words, status=2).stderr


@pytest.mark.parametrize("more", [(), ("--exact-allocations",), ("--large",)])
def test_our_softmax_works_in_place(lastbit, more):
    out = lastbit("check", *SOFTMAX, "--backend", "emu", "--in-place", "y=x", *more).stdout
    assert "--in-place y=x" in out and "refused" not in out


def test_in_place_draws_only_formats_that_fit(lastbit):
    small = ("softmax", "rows=1..3", "cols=1..40", "--cases", 60)
    assert "refused" not in lastbit("check", *small, "--backend", "emu", "--in-place", "y=x").stdout


def test_our_other_kernels_refuse_to_work_in_place(lastbit):
    cast = ("cast", "dtype=bf16", "to=f16", "rows=1", "cols=8", "--cases", 5)
    out = lastbit("check", *cast, "--backend", "emu", "--in-place", "y=x", status=2).stdout
    assert "does not work in place as y=x" in out


def test_a_transpose_in_place_is_caught_and_its_replay_says_so(lastbit):
    square = ("transpose", "batch=1", "rows=2", "cols=2", "--plugin", PLUGIN, "--cases", 20)
    lastbit("check", *square, "--in-place", "y=x", "--json", "report.json", status=1)
    finding = findings_in("report.json")[0]
    assert finding["layout"] == "y is in place of x" and "--in-place y=x" in finding["replay"]
    lastbit(*shlex.split(finding["replay"])[1:], status=1)
    for path, case in saved_cases().items():
        assert case["version"] == 2 and case["tensors"]["y"]["in_place_of"] == "x"
        lastbit("replay", path, "--plugin", PLUGIN, status=1)


@pytest.mark.parametrize("header", ["plugin.h", "kernels/common.h"])
def test_the_c_headers_have_the_release_s_version(lastbit, header):
    major, minor, patch = map(int, lastbit("--version").stdout.split()[1].split("."))
    line = f"#define LB_VERSION {10000 * major + 100 * minor + patch}\n"
    assert line in (ROOT / "include/lastbit" / header).read_text()
