from quantize import quantize

import lastbit


def test_quantize():
    lastbit.check("mx_quantize", quantize, preset="ocp", dtype=["f32", "bf16"])
