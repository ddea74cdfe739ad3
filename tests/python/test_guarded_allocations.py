"""What a kernel's wrapper allocates has guards, and the report names the outputs that had none."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import finding_of

import lastbit

COPY = {"to": "f32", "cases": 8, "rows": range(1, 3), "cols": range(1, 40)}
TORCH = {**COPY, "framework": "torch"}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def copy_and_write(x, y, element):
    """`element` counts from y's end, or back from its start."""
    y[...] = x
    first = y.ctypes.data if isinstance(y, np.ndarray) else y.data_ptr()
    if element is not None:
        ctypes.c_float.from_address(first + (y.nbytes if element >= 0 else 0) + 4 * element).value = 1
    return y


def require_guards(allocate, options):
    def kernel(element):
        return lambda x: copy_and_write(x, allocate(x), element)

    assert "past the end of the result" not in str(lastbit.check("cast", kernel(None), **options))
    for element, words in ((1, "byte 4 past the end of y"), (-1, "byte 4 before the start of y")):
        finding = finding_of("cast", kernel(element), findings=str(element), **options)
        assert finding["kind"] == "stray-write" and words in finding["where:"]


@pytest.mark.parametrize("allocate", [np.empty, np.zeros])
def test_a_write_outside_a_numpy_array_is_found(allocate):
    require_guards(lambda x: allocate(x.shape, x.dtype), COPY)


def test_a_write_outside_a_tensor_is_found(torch):
    require_guards(lambda x: torch.empty(x.shape), TORCH)
    require_guards(lambda x: x.new_zeros(x.shape), TORCH)


def test_a_write_outside_a_freed_temporary_is_found():
    finding = finding_of("cast", lambda x: copy_and_write(x, np.empty(x.shape, x.dtype), 0).copy(), **COPY)
    assert finding["headline"] == "write outside a temporary"


def test_an_output_with_no_guards_is_named(torch):
    assert "8 cases went without a check for writes past the end of the result (y)" in str(
        lastbit.check("cast", torch.clone, **TORCH)
    )


def test_a_guarded_tensor_is_as_any_other(torch):
    def kernel(x):
        y = torch.full(x.shape, 3.0, requires_grad=True)
        assert y.is_leaf and y.storage_offset() == 0 and y.untyped_storage().nbytes() == y.nbytes
        assert (y == 3).all()
        with torch.device("meta"):
            assert torch.zeros(1).is_meta
        return torch.empty(1).resize_(x.shape).copy_(x)

    assert lastbit.check("cast", kernel, **TORCH).passed == 8


@pytest.fixture
def on_gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return {**TORCH, "device": "cuda"}


def test_a_write_outside_a_tensor_on_a_gpu_is_found(torch, on_gpu):
    def kernel(x):
        y = torch.empty_like(x).copy_(x)
        behind = {"data": (y.data_ptr() + y.nbytes, False), "shape": (1,), "typestr": "<f4", "version": 2}
        torch.as_tensor(SimpleNamespace(__cuda_array_interface__=behind), device="cuda").fill_(1)
        return y

    assert finding_of("cast", kernel, **on_gpu)["headline"] == "write outside y"


def test_a_compiled_graph_may_allocate(torch, on_gpu):
    made = []

    def kernel(x):
        if not made:

            @torch.library.custom_op("guards::copy", mutates_args=())
            def copy(x: torch.Tensor) -> torch.Tensor:
                return torch.empty_like(x).copy_(x)

            copy.register_fake(lambda x: torch.empty_like(x))
            made.append(torch.compile(lambda x: -copy(-x), mode="reduce-overhead"))
        return made[0](x).clone()

    options = {"rows": 2, "cols": 8, "layouts": "contiguous", "values": "moderate"}
    lastbit.check("cast", kernel, **on_gpu | options)
