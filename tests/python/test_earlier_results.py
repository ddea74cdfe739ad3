"""An earlier result must keep its bits."""

import ml_dtypes
import numpy as np
import pytest
from conftest import finding_of, to_bf16

import lastbit

OPTIONS = {"to": "bf16", "rows": range(1, 4), "cols": range(1, 40), "cases": 20}


@pytest.mark.parametrize("count", [1, 3])
def test_a_reused_output_buffer_is_a_finding(count):
    ring, calls = np.empty((count, 4, 40), ml_dtypes.bfloat16), []

    def reuses(x):
        calls.append(None)
        y = ring[len(calls) % count, : x.shape[0], : x.shape[1]]
        y[...] = to_bf16(x)
        return y

    with pytest.raises(lastbit.Finding, match="reused output buffer: the y that an earlier call returned"):
        lastbit.check("cast", reuses, **OPTIONS)
    lastbit.check("cast", lambda x: reuses(x).copy(), **OPTIONS)


def test_the_harness_s_own_memory_may_come_back():
    def fills(x, out_y):
        out_y[...] = to_bf16(x)
        return {"y": out_y[:]}

    lastbit.check("cast", fills, **OPTIONS)
    lastbit.check("cast", lambda x: x[:], **OPTIONS | {"to": "f32"})
    lastbit.check("transpose", lambda x: x.swapaxes(1, 2), batch=2, rows=range(9), cols=range(9), cases=20)


def test_a_result_that_is_shared_and_never_changes_is_no_finding():
    known = {}
    lastbit.check("cast", lambda x: known.setdefault((x.shape, x.tobytes()), to_bf16(x)), **OPTIONS)


def test_results_may_interleave_in_one_pool():
    pool, calls = np.empty((4, 40, 4096), ml_dtypes.bfloat16), []

    def takes_the_next(x):
        calls.append(None)
        y = pool[: x.shape[0], : x.shape[1], len(calls)]
        y[...] = to_bf16(x)
        return y

    lastbit.check("cast", takes_the_next, **OPTIONS)


def test_the_saved_case_shows_a_reused_buffer_by_itself():
    buffer = np.empty((4, 40), ml_dtypes.bfloat16)

    def reuses(x):
        y = buffer[: x.shape[0], : x.shape[1]]
        y[...] = to_bf16(x)
        return y

    with pytest.raises(lastbit.Finding, match="reused output buffer"):
        lastbit.replay(finding_of("cast", reuses, **OPTIONS)["case"], reuses)
