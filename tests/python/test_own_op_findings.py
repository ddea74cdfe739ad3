"""What becomes of a finding against a user's op: its words, its saved case, and the next run."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
from conftest import ROOT, finding_of

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

FEW = {"framework": "torch", "cases": 30}
SMALL = {**FEW, "M": [1, 2], "N": [1, 8]}
TENSORS = {"x": "bf16[M, N]", "weight": "bf16[N]", "returns": "bf16[M, N]"}


def rms_norm(x, weight, eps):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


def rounds_twice(x, weight, eps):
    return rms_norm(x, torch.ones(1), eps) * weight


def eps_outside(x, weight, eps):
    h = x.float()
    return (h / (h.pow(2).mean(-1, keepdim=True).sqrt() + eps) * weight.float()).to(x.dtype)


RMS = lastbit.op(rms_norm, eps=[1e-6, 1e-5], **TENSORS)


def test_a_finding_is_shrunk_explained_saved_and_replayed():
    finding = finding_of(RMS, eps_outside, eps=0.25, **SMALL)
    assert finding["case:"] == "M=1 N=1 eps=0.25"
    assert finding["input:"].startswith("x[0, 0] = ")
    assert "weight[0] = " in finding["input:"]
    assert "allow:" not in finding
    saved = json.loads(Path(finding["case"]).read_text())
    jsonschema.validate(saved, json.loads((ROOT / "corpus/case.schema.json").read_text()))
    assert saved["definition"]["inputs"] == {"x": "bf16[M, N]", "weight": "bf16[N]"}
    with pytest.raises(lastbit.Finding):
        eval(finding["replay"])
    lastbit.replay(finding["case"], rms_norm, op=RMS, framework="torch")
    with pytest.raises(lastbit.NotRun, match="op="):
        lastbit.replay(finding["case"], rms_norm, framework="torch")
    assert finding_of(RMS, eps_outside, eps=0.25, **SMALL)["seen in:"] == finding["case"]


def first_line_of(op, kernel):
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(op, kernel, **SMALL)
    return str(raised.value).partition("\n")[0]


def test_a_type_that_the_reference_returns_too_is_laid_to_returns():
    op = lastbit.op(rms_norm, eps=1e-6, **TENSORS | {"returns": "f16[M, N]"})
    assert first_line_of(op, rms_norm).startswith("rms_norm itself returns bfloat16, but returns= says f16")
    assert first_line_of(op, lambda x, weight: x.float()).startswith("the kernel fails: wrong type of y")


def test_a_reference_may_stay_in_f32():
    op = lastbit.op(lambda x, weight: x.float() * weight.float(), **TENSORS)
    lastbit.check(op, lambda x, weight: x * weight, **SMALL)


def test_a_pasted_replay_line_says_what_stands_for_its_dots():
    ops = [lastbit.op(rms_norm, eps=0.25, **TENSORS)]  # No variable holds the op itself.
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(ops[0], eps_outside, **SMALL)
    with pytest.raises(TypeError, match="in place of the dots"):
        eval(raised.value.report.findings[0]["replay"])


def test_a_misspelt_keyword_is_matched_with_options_and_extents():
    for keyword, meant in {"framwork": "framework", "n": "N", "epss": "eps"}.items():
        with pytest.raises(ValueError, match=f"Did you mean {meant}="):
            lastbit.check(RMS, rms_norm, **{keyword: 1})
    with pytest.raises(TypeError, match="Did you mean framework="):
        lastbit.replay("case.json", rms_norm, op=RMS, framwork="torch")


def test_a_case_of_an_earlier_definition_is_kept_and_named():
    path = finding_of(RMS, eps_outside, **SMALL)["case"]
    wider = lastbit.op(rms_norm, eps=[1e-6, 1e-5, 0.1], **TENSORS)
    assert finding_of(wider, eps_outside, **SMALL)["seen in:"] == path

    changed = lastbit.op(rms_norm, eps=[1e-6, 1e-5], **TENSORS | {"weight": "f32[N]"})
    with pytest.raises(lastbit.Finding, match=rf"Not run: the saved case {path}.* now has .*weight f32"):
        lastbit.check(changed, eps_outside, **SMALL)
    with pytest.raises(lastbit.NotRun, match=r"now has .*weight f32"):
        lastbit.replay(path, eps_outside, op=changed, framework="torch")
    assert Path(path).exists()


def test_an_op_may_have_the_name_of_a_built_in_one():
    def softmax(x):
        return torch.softmax(x, 0)

    op = lastbit.op(softmax, x="f32[M, N]", returns="f32[M, N]")
    path = finding_of(op, lambda x: torch.softmax(x, 1), **FEW)["case"]
    lastbit.replay(path, softmax, op=op, framework="torch")
    program = Path(os.environ["LASTBIT_BUILD"], "bin/lastbit")
    result = subprocess.run(
        [program, "replay", path, "--backend", "ref"], capture_output=True, text=True, check=False
    )
    assert result.returncode == 2
    assert "lastbit.replay(" in result.stderr


def test_a_finding_that_an_allowance_explains_says_so_first():
    for _ in ("drawn", "saved"):
        with pytest.raises(lastbit.Finding) as raised:
            lastbit.check(RMS, rounds_twice, N=range(1, 300), M=range(1, 9), **FEW)
        assert 'allow=["round16"]' in str(raised.value).partition("\n")[0]
        assert raised.value.report.findings[0]["facts"][0]["label"] == "allow"
    assert "allow=round16" in lastbit.check(RMS, rounds_twice, allow=["round16"], **FEW).text


def test_an_allowance_is_not_offered_for_a_fault_whose_smallest_case_it_explains():
    def padded_mean(x, weight, eps):
        return rms_norm(torch.nn.functional.pad(x, (0, 1)), torch.ones(1), eps)[:, :-1] * weight

    assert "allow:" not in finding_of(RMS, padded_mean, N=[16, 4096], M=1, **FEW)


def test_recorded_outputs_are_judged_with_extents_from_the_arrays():
    def gated(x, eps):
        first, second = x.float().chunk(2, -1)
        return (first * second + eps).to(x.dtype)

    op = lastbit.op(gated, x="dtype[M, 2*N]", dtype=["bf16", "f16"], eps=[0.5, 0.25], returns="dtype[M, N]")
    x = torch.randn(9, 40, generator=torch.Generator().manual_seed(0)).half()
    y = gated(x, 0.5)
    assert lastbit.judge(op, x, got=y.numpy(), eps=0.5).passed == 1
    y[7, 3] += 0.01
    with pytest.raises(lastbit.Finding, match=r"first at y\[7, 3\]"):
        lastbit.judge(op, x=x, got={"y": y}, eps=0.5)
    with pytest.raises(TypeError, match="say which eps"):
        lastbit.judge(op, x, got=y)
    with pytest.raises(ValueError, match="wrong shape of x"):
        lastbit.judge(op, x[:, :38], got=y, eps=0.5)
    weight = x[0].bfloat16()
    with pytest.raises(lastbit.Finding, match="round16"):
        lastbit.judge(RMS, x.bfloat16(), weight, eps=1e-6, got=rounds_twice(x.bfloat16(), weight, 1e-6))


def test_a_corpus_merges_with_no_python():
    with pytest.raises(lastbit.Finding):
        lastbit.fuzz(RMS, eps_outside, corpus="night", draw_seed=0, **SMALL)
    program = Path(os.environ["LASTBIT_BUILD"], "bin/lastbit")
    result = subprocess.run(
        [program, "merge", "night", "--corpus", "all"], capture_output=True, text=True, check=False
    )
    assert result.returncode == 1, result.stderr
    assert result.stdout.count("FINDING rms_norm on eps_outside") == 1
    assert "weight[0] = " in result.stdout


def test_leaving_out_any_declared_output_warns():
    returns = {"y": "bf16[M, N]", "total": "f32[M]"}
    op = lastbit.op(lambda x: (x * 2, x.float().sum(-1)), x="bf16[M, N]", returns=returns)
    with pytest.warns(lastbit.PartlyJudged, match="total"):
        lastbit.check(op, lambda x: x * 2, **SMALL)
