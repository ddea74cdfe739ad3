"""`identify`, and the remark of `check`, on kernels that ignore the conventions they are given."""

import json
import os
import re
from pathlib import Path

import pytest
from conftest import BUILD, read_json

BOX = ["--plugin", BUILD / "plugins/built_in.so"]
DROPOUT = "causal=1 dropout=0.25"


def box(built_in, bug=""):
    return os.environ | {"BUILT_IN": built_in, "BUG": bug}


@pytest.fixture
def identify(lastbit):
    def run(call, built_in, bug="", status=0):
        arguments = [*call.split(), *BOX, "--cases", 120, "--json", "i.json"]
        text = lastbit("identify", *arguments, env=box(built_in, bug), status=status).stdout
        return read_json("i.json") | {"text": text}

    return run


def told(found):
    return {name: c["values"][0] for name, c in found["conventions"].items() if c["status"] == "told"}


def matching(found):
    return [preset["name"] for preset in found["presets"] if not preset["differences"]]


def test_each_preset_is_recognised(lastbit, identify):
    presets = re.findall(r"^(\w+): .* -> |^ +preset=(\S+): (.*)", lastbit("ops").stdout, re.MULTILINE)
    seen = []
    for new_op, name, settings in presets:
        if new_op:
            op = new_op
        elif op in ("mx_quantize", "dynamic_quantize", "softmax"):
            # Our kernels have no unknown generator, and qmax follows `to` only in the harness.
            built_in = settings.replace("rng=unknown", "rng=philox") + " math=exact"
            built_in += " qmax=448" if "to=e4m3" in settings else ""
            found = identify(f"{op} {DROPOUT if op == 'softmax' else ''}", built_in)
            has_twin = op == "mx_quantize" and name in ("ocp", "torchao")
            assert matching(found) == (["ocp", "torchao"] if has_twin else [name]), found["text"]
            seen.append(name)
    assert len(seen) >= 10


@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even"])
@pytest.mark.parametrize("call", ["dtype=bf16", "to=e2m1"])
def test_the_four_scale_rules(identify, call, rule):
    assert told(identify(f"mx_quantize {call}", f"rule={rule}"))["rule"] == rule


@pytest.mark.parametrize(
    ("call", "built_in"),
    [
        ("cast", "to=e4m3fnuz overflow=special"),
        ("cast", "ties=away"),
        ("mx_quantize", "amax_floor=0.0001 ties=away"),
        ("dynamic_quantize dtype=bf16", "amax_ceiling=1200 round_scale=1 math=exact"),
        ("glu_quantize", "act=relu nonfinite=skip"),
        ("norm_quantize scheme=none", "norm=layer eps=1e-05"),
        ("cast dtype=e5m2", "dtype=e5m2fnuz"),
        ("cast to=e8m0", "round=nearest"),
        ("mx_quantize", "to=e4m3fnuz rule=floor nonfinite=skip zero_scale=one"),
        ("dynamic_quantize", "to=e4m3fnuz qmax=224 scale_by=reciprocal apply=inverse math=exact"),
        ("dynamic_quantize to=e5m2", "pow2=1 amax_floor=1e-12 math=exact"),
        (f"softmax {DROPOUT}", "align=bottom_right rng=flash2 empty_row=nan math=fast"),
    ],
)
def test_conventions_that_are_no_preset(identify, call, built_in):
    wanted = dict(setting.split("=") for setting in built_in.split())
    assert wanted.items() <= told(identify(call, built_in)).items()


def test_a_witness_is_small_and_replays(lastbit, identify):
    found = identify("mx_quantize dtype=bf16", "rule=floor")
    assert (found["format"], found["version"]) == ("lastbit-identification", 1)
    witnesses = found["conventions"]["rule"]["witnesses"]
    assert {c["setting"] for w in witnesses for c in w["contrasts"]} == {
        "rule=rceil",
        "rule=ceil",
        "rule=even",
    }
    assert re.fullmatch(r"1x32: x\[0, 0\] = \S+ \S+, and the rest is 0", witnesses[0]["input"])
    assert witnesses[0]["input"] in found["text"]
    Path("w.json").write_text(json.dumps(witnesses[0]["case"]))
    lastbit("replay", "w.json", *BOX, env=box("rule=floor"))
    lastbit("replay", "w.json", *BOX, env=box(witnesses[0]["contrasts"][0]["setting"]), status=1)


def test_the_order_of_nibbles(identify):
    assert told(identify("cast to=e2m1", ""))["nibbles"] == "low_first"
    assert told(identify("mx_quantize to=e2m1", "", "high-nibble-first"))["nibbles"] == "high_first"


def test_what_cannot_be_told_is_left_open(identify):
    align = identify("softmax", "align=bottom_right")["conventions"]["align"]
    assert (align["status"], align["values"]) == ("open", ["top_left", "bottom_right"])


def test_a_rule_that_is_not_listed_matches_nothing(identify):
    found = identify("mx_quantize", "", "scales-too-large", status=1)
    assert found["conventions"]["rule"]["status"] == "unmatched"
    assert matching(found) == []


@pytest.mark.parametrize("bug", ["first-element", "needs-128-columns"])
def test_a_bug_does_not_hide_the_conventions(identify, bug):
    found = identify("mx_quantize", "rule=even nonfinite=skip", bug, status=1)
    assert {"rule": "even", "nonfinite": "skip", "zero_scale": "exact"}.items() <= told(found).items()
    assert found["unexplained_example"] if bug == "first-element" else found["failures"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("mx_quantize cols=32", "answered none of"),
        ("mx_quantize rule=floor,ceil", "passes on one value at most"),
    ],
)
def test_refused(lastbit, call, words):
    assert (
        words in lastbit("identify", *call.split(), *BOX, env=box("", "needs-128-columns"), status=2).stderr
    )


@pytest.mark.parametrize(
    ("call", "built_in", "bug", "remark"),
    [
        ("mx_quantize", "rule=floor", "", "rule=floor"),
        ("mx_quantize", "rule=even nonfinite=skip", "", "rule=even nonfinite=skip"),
        ("cast", "to=e4m3fnuz", "", "to=e4m3fnuz"),
        ("cast to=e2m1", "", "high-nibble-first", "nibbles=high_first"),
        ("softmax causal=1", "align=bottom_right", "", "align=bottom_right"),
        ("mx_quantize", "rule=floor", "rare", None),
        ("mx_quantize", "rule=floor", "stray-write", None),
    ],
)
def test_check_names_conventions_only_if_they_explain_everything(lastbit, call, built_in, bug, remark):
    result = lastbit("check", *call.split(), *BOX, "--cases", 80, env=box(built_in, bug), status=1)
    assert set(re.findall("this kernel matches `(.*)`", result.stdout)) == ({remark} if remark else set())
