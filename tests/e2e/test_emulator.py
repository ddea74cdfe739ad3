"""Users' kernels get the verdicts on the emulator that a GPU would give. They are in tests/emulator."""

import os
import re

import pytest
from conftest import BUILD, ROOT, read_json

SOURCES = {"warps": ("warps.cu", 32), "wavefronts": ("wavefronts.hip", 64)}
SKIPPED = "so it skipped any code that a GPU has under the test at"


@pytest.fixture
def check(lastbit):
    def run(plugin, kernel, *options, status=0, kind="emu"):
        """The report, on one line."""
        result = lastbit(
            *("check", "cast", "dtype=f32", "to=f32", "rows=1", f"cols={SOURCES[plugin][1]}", *options),
            *("--values", "moderate", "--layouts", "contiguous", "--cases", 4, "--seed", 1, "--jobs", 1),
            *("--plugin", BUILD / f"tests/emulator/{plugin}.{kind}.so"),
            env=os.environ | {"KERNEL": kernel},
            status=status,
        )
        return " ".join((result.stdout + result.stderr).split())

    return run


def place(plugin, text):
    name = SOURCES[plugin][0]
    lines = (ROOT / "tests/emulator" / name).read_text().splitlines()
    return f"{name}:{next(number for number, line in enumerate(lines, 1) if text in line)}"


@pytest.mark.parametrize(
    "kernel",
    [
        "return_early<true>",
        "invert_votes",
        "shift_by_the_width",
        "read_absent_lane<Absent::discarded>",
        "volatile_halves",
        "launch_forms",
        "opted_in",
        "opted_in_to_all",
    ],
)
def test_right_cuda_passes(check, kernel):
    assert "shuffle" not in check("warps", kernel)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("return_early<false>", "race on shared memory"),
        ("two_barriers", r"divergent barrier: only 32 of 64 .* others wait at warps.cu:\d+"),
        ("opted_in_to_less", "launch refused: .* 90000 bytes .* cudaFuncSetAttribute gave it 89999"),
        ("opted_in_another", "launch refused: .* without cudaFuncSetAttribute for this kernel"),
        ("opted_in_past_all", "launch refused: .* more than its static variables leave"),
        ("static_past_48k", "launch refused: .* 49156 bytes of static shared memory"),
        ("by_version", "wrong value in y"),
    ],
)
def test_wrong_cuda_is_a_finding(check, kernel, words):
    assert re.search(words, check("warps", kernel, status=1))


@pytest.mark.parametrize("use", ["stored", "in_a_minimum"])
def test_a_value_from_an_absent_lane_is_wrong_and_its_shuffle_is_named(check, use):
    report = check("warps", f"read_absent_lane<Absent::{use}>", status=1)
    shuffle = place("warps", "const float other" if use == "stored" else "const float least")
    assert f"shuffle at {shuffle} gives lane 30 an undefined value from lane 31, which has left" in report


@pytest.mark.parametrize(
    ("kernel", "hazard", "other"),
    [("read_unwritten", "unwritten_read", "race"), ("race_harmlessly", "race", "unwritten_read")],
)
def test_a_hazard_is_allowed_by_the_flag_that_its_finding_names(check, kernel, hazard, other):
    assert f"pass --allow {hazard}" in check("warps", kernel, "--allow", other, status=1)
    assert f"only with --allow {hazard}" in check("warps", kernel, "--allow", f"{other},{hazard}")


def test_an_unknown_hazard_is_refused(check):
    assert re.search(
        "races.*race.*unwritten_read", check("warps", "invert_votes", "--allow", "races", status=2)
    )


def test_a_pass_names_the_tests_of_device_macros_for_its_own_gpus(check):
    report = check("warps", "by_architecture", "--json", "report.json")
    caveat = f"__CUDA_ARCH__, {SKIPPED} {place('warps', '#if HAS_AMPERE')}"
    assert caveat in report
    assert caveat in str(read_json("report.json"))
    assert report.count(SKIPPED) == 1
    caveat = f"__gfx950__, {SKIPPED} {place('wavefronts', '#ifdef __gfx950__')}"
    assert caveat in check("wavefronts", "stage<64>")


WAVEFRONT_IDIOMS = [
    "groups_then_wave",
    "one_function_in_two_arms",
    "skip_the_end_of_a_round",
    "calls_in_one_statement",
    "swap_with_no_barrier",
    "scan_in_lockstep",
    "rotate_vectors_in_place",
]


@pytest.mark.parametrize("kernel", WAVEFRONT_IDIOMS)
@pytest.mark.parametrize("kind", ["emu", "sanitized"])
def test_a_wavefront_runs_in_lockstep_and_reconverges(check, kernel, kind):
    if not (BUILD / f"tests/emulator/wavefronts.{kind}.so").exists() and kind == "sanitized":
        pytest.skip("built without LASTBIT_FUZZING")
    assert "PASS cast on emu64" in check("wavefronts", kernel, kind=kind)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("swap_between_wavefronts", "race on shared memory: .* with no barrier between them"),
        ("store_to_one_word", "race on shared memory: .* writes byte 0 of winner"),
        ("shift_by_the_width", "wrong value in y"),
        ("stage<161>", "launch refused: .* gfx950 gives 163840"),
    ],
)
def test_wrong_hip_is_a_finding(check, kernel, words):
    assert re.search(words, check("wavefronts", kernel, status=1))


def test_shared_memory_that_only_gfx950_has_passes_with_a_caveat(check):
    assert "gfx950 gives and gfx942 does not" in check("wavefronts", "stage<160>")
    assert "gfx942" not in check("wavefronts", "stage<64>")
