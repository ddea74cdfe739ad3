"""What happens while a test is being written and changed."""

from pathlib import Path

import numpy as np
import pytest
from conftest import to_bf16

import lastbit


def test_saved_cases_outlive_a_change_of_parameters():
    def wrong_when_wide(x):
        return to_bf16(x) if x.shape[1] < 40 else np.zeros_like(to_bf16(x))

    def check(cols):
        return lastbit.check("cast", wrong_when_wide, to="bf16", rows=2, cols=cols, cases=50)

    with pytest.raises(lastbit.Finding) as first:
        check(range(1, 300))
    saved = {str(path) for path in Path("lastbit-findings").glob("*/*.json")}
    assert first.value.report.html.startswith("<!") and "wrong value in y" in first.value.report.html
    with pytest.raises(lastbit.Finding) as again:
        check(range(1, 301))
    assert again.value.report.passed == 0
    assert {finding["case"] for finding in again.value.report.findings} == saved
    assert f"{len(saved)} saved case" in str(check(range(1, 40)))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((to_bf16, "cast"), {}, "the op, must be a string"),
        (("cast", to_bf16), {"values": 1}, "values must be a string"),
        (("cast", to_bf16), {"seed": 1}, "draw_seed="),
        (("cast", to_bf16), {"time": 1}, "seconds="),
        (("cast", to_bf16), {"framwork": "torch"}, "no parameter 'framwork'. Did you mean framework="),
        (("cast", to_bf16), {"wher": lambda rows: True}, "Did you mean where="),
        (("cast", to_bf16), {"col": 32}, "Did you mean cols="),
        (("cast", to_bf16), {"zebra": 1}, "no parameter 'zebra'. Its parameters: rows"),
    ],
)
def test_a_slip_in_the_call_is_named(arguments, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lastbit.check(*arguments, **keywords)


def test_a_function_that_wants_tensors_is_told_of_the_framework():
    with pytest.raises(lastbit.Finding, match=r'^the kernel fails: add framework="torch".*\n'):
        lastbit.check("cast", lambda x: x.bfloat16(), to="bf16", cases=1)
