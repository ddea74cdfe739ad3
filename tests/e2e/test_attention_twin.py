"""The kernel that attention's mutants edit passes with every option on."""

import pytest
from conftest import BUILD

EVERY_OP = "scaled_q=f32,to scores=f32,to partials=f32,to softcap=0,30,2 causal=0,1 window_left=-1,0,17,200"
DENSE = "align=top_left,bottom_right lengths=0,1 mask=0,1 dropout=0,0.1 order=bhsd,bshd empty_row=zero,nan"
OPTIONS = {
    "attention": f"{DENSE} dtype=bf16,f16,f32,e4m3",
    "attention_backward": f"{DENSE} dtype=bf16,f16,f32",
    "paged_attention": "dtype=bf16,f16,e4m3 cache=dtype,e4m3 unused=finite,nan",
}


@pytest.mark.parametrize("op", OPTIONS)
def test_an_honest_kernel_passes(lastbit, op):
    twin = BUILD / "mutants/honest_twins/attention.so"
    lastbit("check", op, *EVERY_OP.split(), *OPTIONS[op].split(), "--plugin", twin, "--cases", "100")
