"""`values`: each condition is drawn to its edges, and holds while a case shrinks."""

import numpy as np
import pytest

import lastbit

TINY = np.finfo(np.float32).tiny


def classes_in(x):
    size = np.abs(x[np.isfinite(x) & (x != 0)])
    found = {
        "nan": np.isnan(x),
        "+inf": x == np.inf,
        "-inf": x == -np.inf,
        "zero": x == 0,
        "negative": np.isfinite(x) & (x < 0),
        "subnormal": size < TINY,
        "huge": size >= 2.0**20,
        "fraction": np.frexp(size)[0] != 0.5,
    }
    return {name for name, where in found.items() if where.any()}


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ("no_nan", "+inf -inf zero negative subnormal huge fraction"),
        ("masked", "-inf zero negative subnormal huge fraction"),
        ("positive", "+inf subnormal huge fraction"),
        ("pow2", "huge"),
        ("masked,positive", "subnormal huge fraction"),
        ("moderate, pow2", ""),
    ],
)
def test_drawn_and_shrunk_inputs_hold_what_the_condition_allows_and_no_more(values, classes):
    def spoils_long_rows(x):
        with open("seen", "a") as seen:
            print(*classes_in(x), file=seen)
        return x + np.float32(0) if x.shape[-1] < 40 else np.zeros_like(x)

    with pytest.raises(lastbit.Finding):
        lastbit.check(
            "cast", spoils_long_rows, to="f32", rows=range(1, 5), cols=range(1, 60), values=values, cases=100
        )
    with open("seen") as seen:
        assert set(seen.read().split()) == set(classes.split())


def test_a_list_of_conditions_may_be_a_python_list():
    def takes_only_those(x):
        assert classes_in(x) == set()
        return x.copy()

    lastbit.check("cast", takes_only_those, to="f32", cols=9, rows=3, values=["moderate", "pow2"], cases=20)


def test_a_bad_word_in_a_list_is_named():
    with pytest.raises(ValueError, match=r"cannot be 'negative'.*masked"):
        lastbit.check("cast", np.copy, values="finite,negative")


def tiled_softmax(width, forgets):
    """Merges the tiles of a row, and forgets to skip one of -Inf before, between or after the scores."""

    def softmax(x):
        np.seterr(all="ignore")
        top = np.full((*x.shape[:-1], 1), -np.inf, np.float32)
        total = np.zeros_like(top)
        for start in range(0, x.shape[-1], width):
            tile = x[..., start : start + width]
            peak = tile.max(-1, keepdims=True)
            before, after = top > -np.inf, (x[..., start + width :] > -np.inf).any(-1, keepdims=True)
            place = {"before": ~before & after, "between": before & after, "after": before & ~after}
            skip = (peak == -np.inf) & ~place.get(forgets, np.False_)
            new = np.maximum(top, peak)
            grown = total * np.exp(top - new) + np.exp(tile - peak).sum(-1, keepdims=True) * np.exp(
                peak - new
            )
            top, total = np.where(skip, top, new), np.where(skip, total, grown)
        return np.exp(x - top) / total

    return softmax


@pytest.mark.parametrize("place", ["before", "between", "after"])
def test_masked_scores_find_a_tile_of_minus_infinity(place):
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(
            "softmax",
            tiled_softmax(1024, place),
            empty_row="nan",
            values="masked",
            cols=range(3000, 5000),
            rows=range(1, 4),
            batch=1,
            cases=40,
        )
    assert "nan" in str(raised.value).lower()


def test_masked_scores_pass_a_kernel_that_skips_such_tiles():
    assert (
        lastbit.check("softmax", tiled_softmax(1024, None), empty_row="nan", values="masked", cases=60).passed
        > 0
    )


def test_a_number_with_a_thousands_separator_is_no_list():
    with pytest.raises(ValueError, match="write 4096"):
        lastbit.check("cast", np.copy, to="f32", cols="4,096")
    lastbit.check("cast", np.copy, to="f32", cols=[16, 384], cases=5)
