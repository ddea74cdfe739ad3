"""The ops that are only judged, at the command line. test_mutants.py has their faulty kernels."""

import pytest
from conftest import BUILD

TWIN = ["--plugin", BUILD / "mutants/honest_twins/matmul.so"]
FAULTY = ["--plugin", BUILD / "mutants/matmul/output_is_cut.so"]
SCALED = "dtype=e4m3,e2m1 scaling=tensor,rows,block,mx,nvfp4 scale_layout=plain,padded,swizzled"


@pytest.mark.parametrize("op", ["matmul", "grouped_matmul"])
@pytest.mark.parametrize(
    "settings", ["dtype=bf16,f16,f32,tf32,e5m2,int8", f"{SCALED} accumulate=f32 to=bf16,f16,f32"]
)
def test_the_honest_twin_passes(lastbit, op, settings):
    aligned = ["groups=1..64", "group_align=1,16"] if op == "grouped_matmul" else []
    lastbit(
        "check", op, *settings.split(), "bias=0,1", "m=0..999", "n=0..999", *aligned, *TWIN, "--cases", "100"
    )


def test_a_check_of_our_own_kernels_leaves_them_out(lastbit):
    assert "matmul" not in lastbit("check", "--backend", "emu", "--cases", "1").stdout


def test_naming_one_on_our_backend_is_an_error(lastbit):
    assert "cannot run matmul on emu" in lastbit("check", "matmul", "--backend", "emu", status=2).stderr


def test_a_finding_has_a_page(lastbit, tmp_path):
    lastbit("check", "matmul", *FAULTY, "--cases", "3", "--html", "page.html", status=1)
    assert "cut, and not rounded" in (tmp_path / "page.html").read_text()
