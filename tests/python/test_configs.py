"""Cases take each configuration in turn: those of configs=, and those of a Triton autotuner."""

import importlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import finding_of, replace_in, to_bf16

import lastbit

SMALL = {"to": "bf16", "cases": 24, "rows": range(1, 3), "cols": range(1, 40)}
BLOCKS = [{"BLOCK": 8}, {"BLOCK": 16}, {"BLOCK": 32}]
COPY = {**SMALL, "to": "f32", "framework": "torch", "layouts": "contiguous", "values": "moderate"}
TUNED = """
import os, torch, triton, triton.language as tl
from triton.runtime.errors import OutOfResources
BLOCKS = [8, 16, 32, 64]

def before(arguments):
    if arguments["BLOCK"] == arguments["TOO_LARGE"]: raise OutOfResources(2, 1, "shared memory")
    if arguments["BLOCK"] == arguments["FATAL"]: os.abort()

def kernel(x, y, count, SIGN, WRONG: tl.constexpr, TOO_LARGE, FATAL, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < count) * SIGN, at < count - (BLOCK == WRONG))

def tuned(wrong=0, too_large=0, fatal=0, sign=1.0, **options):
    configs = [triton.Config({"BLOCK": block}, pre_hook=before) for block in BLOCKS]
    tuner = triton.autotune(configs, ["count"], **options)(triton.jit(kernel))
    return lambda x, y: tuner[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](
        x, y, x.numel(), sign, wrong, too_large, fatal)

def copy(x, **options):
    tuned(**options)(x, y := torch.empty_like(x))
    return y

def negate_twice(x, **options):
    tuned(sign=-1.0, **options)(y := -x, y)
    return y

def trusts_the_reset(x):
    tuned(reset_to_zero=["y"])(x[..., :0], y := torch.empty_like(x))
    return x + y
"""


def wrong_at_16(x, BLOCK):
    return to_bf16(-x if BLOCK == 16 else x)


def test_a_finding_names_its_config_and_replays_with_it():
    finding = finding_of("cast", wrong_at_16, configs=BLOCKS, **SMALL)
    assert "{'BLOCK': 16}" in finding["config:"]
    with pytest.raises(lastbit.Finding):
        eval(finding["replay"])
    assert lastbit.replay(finding["case"], lambda x, BLOCK: to_bf16(x)).passed == 1
    # Without that config the kernel is right, and the saved case is ruled out.
    report = lastbit.check("cast", wrong_at_16, configs=BLOCKS[::2], **SMALL)
    assert report.passed == 24 and "1 saved case" in report.data["not_run"][0]


def test_fuzzing_takes_each_config_too():
    with pytest.raises(lastbit.Finding, match="'BLOCK': 16"):
        lastbit.fuzz("cast", wrong_at_16, configs=BLOCKS, **SMALL | {"cases": 3})


def test_a_config_may_hold_what_no_file_can():
    def kernel(x, through):
        return to_bf16(x.astype(through))

    configs = [{"through": np.float32}, {"through": np.float16}]
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("cast", kernel, configs=configs, **SMALL)
    path = raised.value.report.findings[0]["case"]
    with pytest.raises(lastbit.Finding):
        lastbit.replay(path, kernel, configs=configs)
    with pytest.raises(lastbit.NotRun, match="give that in configs="):
        lastbit.replay(path, kernel)


@pytest.mark.parametrize(
    ("configs", "words"),
    [
        ([], "list of dicts"),
        ({"BLOCK": 8}, "list of dicts"),
        ([{"BLOK": 8}], "not fit"),
        ([{"cols": 8}], "cols"),
    ],
)
def test_bad_configs_are_named(configs, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lastbit.check("cast", wrong_at_16, configs=configs, **SMALL)


@pytest.fixture
def tuned(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytest.importorskip("triton")
    Path("tuned_kernels.py").write_text(TUNED)
    monkeypatch.syspath_prepend(os.getcwd())
    yield importlib.import_module("tuned_kernels")
    del sys.modules["tuned_kernels"]


def test_a_tuned_finding_keeps_its_config_when_the_list_changes(tuned):
    assert "4 of 4 kernel variants ran" in str(lastbit.check("cast", lambda x: tuned.copy(x), **COPY))
    finding = finding_of("cast", wrong := lambda x: tuned.copy(x, wrong=32), **COPY)
    assert "'BLOCK': 32" in finding["config:"]
    assert list(json.loads(Path(finding["case"]).read_text())["config"]) == ["named"]
    replace_in("tuned_kernels.py", "[8, 16, 32, 64]", "[32, 4, 8, 16, 64]")
    with pytest.raises(lastbit.Finding):
        lastbit.replay(finding["case"], wrong, framework="torch")


def test_a_config_that_is_pruned_or_too_large_is_a_refusal(tuned):
    pruning = {"early_config_prune": lambda configs, arguments, **_: configs[2:]}
    report = lastbit.check("cast", lambda x: tuned.copy(x, too_large=32, prune_configs_by=pruning), **COPY)
    assert report.refused == 6
    assert "is pruned" in str(report) and "out of resources" in str(report) and "1 of 4 kernel" in str(report)


def test_a_crash_names_its_config_and_replays(tuned):
    finding = finding_of("cast", fatal := lambda x: tuned.copy(x, fatal=16), **COPY | {"cases": 2, "cols": 1})
    assert "'BLOCK': 16" in finding["cause:"]
    with pytest.raises(lastbit.Finding):
        lastbit.replay(finding["case"], fatal, framework="torch")


def test_tuning_spoils_a_kernel_that_works_in_place_unless_it_restores(tuned):
    lastbit.check("cast", lambda x: tuned.negate_twice(x, restore_value=["y"]), **COPY)
    with pytest.raises(lastbit.Finding):
        lastbit.check("cast", lambda x: tuned.negate_twice(x), **COPY)


def test_reset_to_zero_does_not_reach_later_calls(tuned):
    with pytest.raises(lastbit.Finding):
        lastbit.check("cast", tuned.trusts_the_reset, **COPY)
