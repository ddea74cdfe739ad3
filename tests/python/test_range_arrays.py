"""_core.ranges over whole arrays: strides, broadcasting and bad input. The laws prove the arithmetic."""

import numpy as np
import pytest

from lastbit._core import ranges

RNG = np.random.default_rng(1)


def points(values):
    out = np.empty(np.shape(values), np.int64)
    ranges.from_values(out, np.asarray(values, np.float64))
    return out


def integers(*shape):
    return RNG.integers(-9, 10, shape).astype(np.float64)


def holds_just(packed, values):
    low, high, may_be_nan = (np.empty(packed.shape, dtype) for dtype in (np.float32, np.float32, bool))
    ranges.ends(low, high, may_be_nan, packed)
    return np.array_equal(low, values) and np.array_equal(high, values) and not may_be_nan.any()


# The largest is shared among threads.
@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 0, 2), (1, 1, 1), (3, 5, 7), (2, 3, 700), (70, 3, 1300)])
def test_views_and_broadcasts_give_what_numpy_gives(shape):
    a, b = integers(*shape), integers(*shape[::-1])
    views = [lambda x: x.T, lambda x: x.T[::-1, :, ::-1], lambda x: x.T[..., :1], lambda x: x[:, :, :1].T]
    for view in views:
        out = np.zeros([2 * count for count in shape], np.int64)
        ranges.apply("subtract", out[::2, 1::2, ::2], points(a), view(points(b)))
        assert holds_just(out[::2, 1::2, ::2], a - view(b))
        assert not out[1::2].any()
    x = points(a)
    ranges.apply("multiply", x, x, ranges.constant(3))
    assert holds_just(x, 3 * a)

    sums, prefixes = np.empty(shape[:2], np.int64), np.empty(shape[::-1], np.int64).T
    ranges.reduce("sum", sums, points(b).T)
    ranges.scan("sum", prefixes, points(b).T)
    assert holds_just(sums, b.T.sum(-1))
    assert holds_just(prefixes, b.T.cumsum(-1))


@pytest.mark.parametrize(("m", "n", "k"), [(3, 4, 5), (0, 2, 2), (2, 0, 2), (2, 2, 0), (37, 29, 600)])
def test_a_matrix_product_broadcasts_its_batches_and_its_addend(m, n, k):
    a, b, bias = integers(2, 1, m, k), integers(3, k, n), integers(n)
    out = np.empty((2, 3, m, n), np.int64)
    ranges.matmul(out, points(a), points(b).swapaxes(1, 2), points(bias))
    assert holds_just(out, a @ b + bias)


def test_a_scatter_combines_what_meets_and_leaves_the_rest():
    index, x = np.array([3, 0, 3, 3]), points([1, 2, 4, 8])
    for kind, include_self, expected in [("sum", True, [12, 20, 30, 53]), ("minimum", False, [2, 20, 30, 1])]:
        out = points([10, 20, 30, 40])
        ranges.scatter(kind, out, index, x, include_self)
        assert holds_just(out, expected)


def test_codes_and_ends_become_ranges():
    out = np.empty(2, np.int64)
    ranges.from_codes(out, np.array([0x3C00, 0, 0xC200], np.uint16)[::2], "f16")
    assert holds_just(out, [1, -3])
    ranges.from_ends(out, np.float32([1, -3]), np.float32([1, -3]), np.array(False))
    assert holds_just(out, [1, -3])
    assert not holds_just(points([2**24 + 1]), np.float32([2**24]))


def test_bad_input_is_named():
    x = points([1, 2, 3])
    for call, message in [
        (lambda: ranges.apply("gamma", x, x), "no step gamma"),
        (lambda: ranges.apply("add", x, x), "takes 2 operands"),
        (lambda: ranges.apply("add", x, x, x[:2]), r"\[2\] does not broadcast to \[3\]"),
        (lambda: ranges.apply("copy", x, np.ones(3)), "ranges, as int64"),
        (lambda: ranges.apply("copy", x, x, to="f8"), "no format f8"),
        (lambda: ranges.reduce("maximum", x, np.empty((3, 0), np.int64)), "maximum of nothing"),
        (lambda: ranges.scatter("sum", x, np.array([3]), x[:1]), "index 3 is outside"),
        (lambda: ranges.matmul(x[None], x[None], x[None]), "a matrix product takes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
