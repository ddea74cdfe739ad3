"""Plants one fault at a time in a copy of an example, and prints what its check finds: faults.py [NAME]...

To see one for yourself, make the edit and run that example with pytest.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import lastbit


class Fault(NamedTuple):
    example: str
    name: str
    right: str
    wrong: str


FAULTS = [
    Fault(
        "rms_norm",
        "eps_outside_the_root",
        "tl.rsqrt(tl.sum(squares) / N + eps)",
        "1 / (tl.sqrt(tl.sum(squares) / N) + eps)",
    ),
    Fault("rms_norm", "last_column_not_summed", "cols < N, 0.0", "cols < N - (N > 1024), 0.0"),
    Fault("rms_norm_backward", "weight_left_out_of_the_sum", "tl.sum(d * w * h)", "w * tl.sum(d * h)"),
    Fault("rms_norm_backward", "rows_left_over", "tl.program_id(0), M,", "tl.program_id(0), M // 4 * 4,"),
    Fault(
        "layer_norm",
        "variance_from_squares",
        "tl.sum(centred * centred) / N",
        "tl.sum(h * h) / N - mean * mean",
    ),
    Fault("layer_norm", "padding_in_the_variance", "tl.where(cols < N, h - mean, 0.0)", "h - mean"),
    Fault("layer_norm_backward", "mean_over_the_block", "tl.sum(g) / N", "tl.sum(g) / BLOCK"),
    Fault("layer_norm_backward", "store_in_place_of_add", "tl.atomic_add(sums + N", "tl.store(sums + N"),
    Fault("rope", "positions_in_f16", "token).to(tl.float32)", "token).to(tl.float16)"),
    Fault("rope", "positions_of_the_first_sequence", "positions + token", "positions + tl.program_id(1)"),
    Fault("swiglu", "sigmoid_overflows", "tl.sigmoid(g)", "(tl.exp(g) / (1 + tl.exp(g)))"),
    Fault("swiglu", "one_stride_for_both", "up.stride(0)", "gate.stride(0)"),
    Fault("geglu", "erf_in_place_of_tanh", "tl.sigmoid(2 * inner)", "(1 + tl.erf(g * 0.70710678)) / 2"),
    Fault("geglu", "store_past_the_row", "* u, cols < N", "* u, cols <= N"),
    Fault("cross_entropy", "class_0_ignored", "label != -100", "label > 0"),
    Fault("cross_entropy", "peak_starts_at_0", '= -float("inf"), 0.0', "= 0.0, 0.0"),
    Fault("top_k_routing", "padding_can_win", 'cols < E, -float("inf")', "cols < E, 0.0"),
    Fault("top_k_routing", "ties_dropped_together", "cols == expert", "h == best"),
    Fault("kv_cache", "slot_0_taken_for_padding", "if slot >= 0", "if slot > 0"),
    Fault(
        "kv_cache",
        "padding_goes_to_slot_0",
        "tl.load(slots + token)",
        "tl.maximum(tl.load(slots + token), 0)",
    ),
    Fault("norm_fp8", "signed_maximum", "tl.max(tl.abs(h))", "tl.abs(tl.max(h))"),
    Fault("norm_fp8", "rounded_twice", "(h / scale)", "(h / scale).to(tl.float16)"),
    Fault(
        "adamw",
        "eps_before_the_correction",
        "(tl.sqrt(square / bias2) + eps)",
        "(tl.sqrt(square) + eps) * tl.sqrt(bias2)",
    ),
    Fault(
        "adamw", "decay_after_the_update", "p * (1 - lr * decay) - update", "(p - update) * (1 - lr * decay)"
    ),
]


def check_with(fault: Fault, folder: Path) -> None:
    """Raises lastbit.Finding if the example's own test catches the fault."""
    test = f"test_{fault.example}"
    before, after = Path(__file__).with_name(f"{test}.py").read_text().split(fault.right)
    copy = folder / f"{fault.name}.py"
    copy.write_text(before + fault.wrong + after)
    sys.path.append(str(folder))
    try:
        getattr(importlib.import_module(fault.name), test)()
    finally:
        sys.path.remove(str(folder))


if __name__ == "__main__":
    for fault in FAULTS:
        if not sys.argv[1:] or {fault.example, fault.name} & {*sys.argv[1:]}:
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)  # Or the next check would replay this one's saved case.
                try:
                    check_with(fault, Path(scratch))
                except lastbit.Finding as finding:
                    print(f"== {fault.example}, {fault.name}: {finding}\n", flush=True)
                else:
                    sys.exit(f"{fault.name} was missed")
