"""Lists of values on the command line, which a number with thousands separators must not pass for."""

import pytest

CHECK = ["check", "cast", "rows=1", "--backend", "ref", "--cases", 2]


@pytest.mark.parametrize(
    ("cols", "meant"),
    [("4,096", 4096), ("16,384", 16384), ("1..8,192:32", 8192), ("1,000,000", 1000000), ("32,1,024", 1024)],
)
def test_thousands_separators_are_refused(lastbit, cols, meant):
    assert f"write {meant}" in lastbit(*CHECK, f"cols={cols}", status=2).stderr


@pytest.mark.parametrize("cols", ["32,128", "64,512", "127,128,129", "1,128,1000", "384,16"])
def test_a_list_of_sizes_is_taken(lastbit, cols):
    lastbit(*CHECK, f"cols={cols}")
