"""A pass that judged only part of the op says so."""

import warnings
from pathlib import Path

import pytest
from conftest import TO_BF16, python, to_bf16

import lastbit

TESTS = """
import lastbit
OPTIONS = dict(rows=2, cols=32, cases=5, values="moderate")
def test_whole(): lastbit.check("softmax", lambda x: lastbit.run("softmax", x), **OPTIONS)
def test_no_lse(): lastbit.check("softmax", lambda x: lastbit.run("softmax", x)["y"], **OPTIONS)
def test_no_y(): lastbit.check("softmax", lambda x: (None, lastbit.run("softmax", x)["lse"]), **OPTIONS)
"""


def test_leaving_out_the_main_output_warns_at_the_call():
    def only_scales(x):
        return None, lastbit.run("mx_quantize", x)["scales_rows"]

    with pytest.warns(lastbit.PartlyJudged, match="q_rows") as caught:
        report = lastbit.check("mx_quantize", only_scales, rows=2, cols=64, cases=5)
    assert [warning.filename for warning in caught] == [__file__]
    assert any("q_rows" in caveat for caveat in report.caveats)


def test_a_whole_pass_has_no_caveat():
    with warnings.catch_warnings():
        warnings.simplefilter("error", lastbit.PartlyJudged)
        assert lastbit.check("cast", to_bf16, **TO_BF16).caveats == []


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "1"]], ids=["alone", "xdist"])
def test_pytest_lists_each_pass_that_has_a_caveat(options):
    if options:
        pytest.importorskip("xdist")
    Path("test_three.py").write_text(TESTS)
    # By name, since the build tree has no entry point. test_wheel.py sees to that.
    printed = python(
        "-m", "pytest", "-p", "lastbit._pytest_plugin", *options, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    summary = printed.partition("lastbit: passes with caveats")[2].splitlines()
    assert "lse" in summary[summary.index("test_three.py::test_no_lse") + 1]
    assert "test_three.py::test_no_y" in summary
    assert "test_whole" not in printed
    assert "PartlyJudged" in printed and "3 passed, 1 warning" in printed


def test_pytest_prints_the_report_of_a_pass_when_asked():
    Path("test_three.py").write_text(TESTS)
    command = ["-m", "pytest", "-p", "lastbit._pytest_plugin", "-k", "whole"]
    assert "pinned to" not in python(*command, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "pinned to" in python(*command, "-rP", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
