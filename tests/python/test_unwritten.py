"""What a kernel allocates is poisoned, so that an element which it skips is named as unwritten."""

import numpy as np
import pytest
from conftest import finding_of

import lastbit

OPTIONS = {"to": "f32", "rows": range(1, 9), "cols": range(33, 300), "values": "moderate", "cases": 12}


def copier(allocate, width):
    def copies(x):
        # Another shape than the result's, as with padding, so that no block of the right size lies ready.
        y = allocate(x, (x.shape[0], x.shape[1] + 99))[:, : x.shape[1]]
        y[:, :width] = x[:, :width]
        return y

    return copies


def assert_named(allocate, **options):
    finding = finding_of("cast", copier(allocate, 32), **OPTIONS, **options)
    assert (finding["kind"], finding["element:"]) == ("unwritten", "y[0, 32]")
    lastbit.check("cast", copier(allocate, None), **OPTIONS, **options)


@pytest.mark.parametrize(
    "allocate",
    [
        lambda x, shape: np.empty(shape, x.dtype),
        lambda x, shape: np.empty_like(x, shape=shape),
        lambda x, shape: np.ndarray(shape, x.dtype),
    ],
)
def test_numpy(allocate):
    assert_named(allocate)


def test_zeros_stay_zeros():
    lastbit.check("cast", lambda x: x - np.zeros_like(x) - np.zeros(x.shape, x.dtype), **OPTIONS)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    for allocate in (
        lambda x, shape: torch.empty(shape, device=x.device),
        lambda x, shape: torch.empty_like(x.new_zeros(shape)),
        lambda x, shape: torch.empty_strided(shape, (1, shape[0]), device=x.device),
        lambda x, shape: x.new_empty(shape),
    ):
        assert_named(allocate, framework="torch", device=device)


def test_torch_compile_still_takes_such_allocations():
    torch = pytest.importorskip("torch")

    def copies(x):
        y = torch.empty(x.shape).copy_(torch.empty_like(x).copy_(x))
        return x.new_empty(x.shape).copy_(y)

    compiled = torch.compile(copies, backend="aot_eager", fullgraph=True)
    lastbit.check(
        "cast", compiled, framework="torch", layouts="contiguous", **OPTIONS | {"rows": 2, "cols": 8}
    )
