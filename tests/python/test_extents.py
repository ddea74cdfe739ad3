"""Extents that are tied to each other, and where=."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import finding_of, to_bf16

import lastbit

CAST = {"to": "bf16", "dtype": "f32", "cases": 30}


def only(condition):
    def kernel(x):
        assert condition(*x.shape), x.shape
        return to_bf16(x)

    return kernel


def wrong_past_20_rows(condition):
    def kernel(x):
        y = only(condition)(x)
        y.view(np.uint16)[20:] ^= 0x4000
        return y

    return kernel


def saved_shape(finding):
    (path,) = Path("lastbit-findings").glob("*/*.json")
    assert finding["kind"] == "wrong-value"
    params = json.loads(path.read_text())["params"]
    return params["rows"], params["cols"]


def is_square(rows, cols):
    return rows == cols


def test_a_tie_is_kept_in_drawn_and_tall_cases():
    assert finding_of("cast", only(is_square), **CAST)["kind"] == "error"
    report = lastbit.check("cast", only(is_square), cols="rows", **CAST | {"cases": 40})
    assert report.passed == 40


def test_tied_extents_shrink_together():
    assert saved_shape(finding_of("cast", wrong_past_20_rows(is_square), cols="rows", **CAST)) == (21, 21)


@pytest.mark.parametrize(
    ("where", "smallest"),
    [
        (lambda rows, cols: rows % 7 == 3 and cols % 3 == 0, (24, 3)),
        (lambda rows, cols: cols == 2 * rows, (21, 42)),
        (lambda rows, cols: cols == 1234 and rows < 64, (21, 1234)),
    ],
)
def test_where_is_kept_in_drawing_and_shrinking(where, smallest):
    assert lastbit.check("cast", only(where), where=where, **CAST).passed == 30
    assert saved_shape(finding_of("cast", wrong_past_20_rows(where), where=where, **CAST)) == smallest


def test_tall_cases_meet_where():
    def where(rows):
        return rows % 7 == 3

    def wrong_when_tall(x):
        y = only(lambda rows, cols: where(rows))(x)
        y.view(np.uint16)[65_536:] ^= 0x4000
        return y

    options = CAST | {"cases": 32, "cols": 1}
    assert finding_of("cast", wrong_when_tall, where=where, **options)["kind"] == "wrong-value"


def test_a_saved_case_that_where_rules_out_is_not_replayed():
    kernel = wrong_past_20_rows(lambda rows, cols: True)
    finding_of("cast", kernel, **CAST)
    report = lastbit.check("cast", kernel, where=lambda rows: rows <= 20, **CAST)
    assert "1 saved case" in report.text


def test_where_may_divide_by_an_extent_and_read_other_parameters():
    def kernel(x, dtype):
        assert 4096 % x.shape[1] == 0 and (dtype == "f32" or x.shape[0] == 2)
        return to_bf16(x)

    def where(rows, cols, dtype):
        return 4096 % cols == 0 and (dtype == "f32" or rows == 2)

    assert lastbit.check("cast", kernel, where=where, **CAST | {"dtype": ["f32", "f16"]}).passed == 30


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"where": lambda rows, cols: rows > cols > rows}, ValueError, "`where` is false for every call"),
        ({"where": lambda width: True}, TypeError, "where cannot be given 'width'"),
        ({"where": lambda rows: {}[rows]}, KeyError, "1"),
        ({"where": "rows > 1"}, TypeError, "where must be a function"),
        ({"cols": "rows", "rows": "cols"}, ValueError, "is tied to itself"),
        ({"cols": "dtype"}, ValueError, "cols can be tied only to another extent"),
    ],
)
def test_a_condition_that_cannot_be_met_is_an_error(options, error, words):
    with pytest.raises(error, match=words):
        lastbit.check("cast", to_bf16, **CAST, **options)


def test_given_arrays_must_keep_a_tie():
    with pytest.raises(ValueError, match="cols=rows was given, and here cols is 3 and rows is 2"):
        lastbit.run("cast", np.ones((2, 3), np.float32), cols="rows")
