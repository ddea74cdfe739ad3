"""A parameter's value as a word that reads back the same, so that workers and saved cases need no pickle."""

import ast
import contextlib
import functools
import importlib

import numpy as np

from .._arrays import FORMATS

MOST_VALUES = 1024


def words_of(name: str, values: object) -> list[str]:
    """A list, a range or a set is many values. A tuple is one, as a shape is."""
    many = values if isinstance(values, list | range | set | frozenset) else [values]
    if not 0 < len(many) <= MOST_VALUES:
        raise ValueError(f"{name} has {len(many):,} values, and must have 1 to {MOST_VALUES:,}")
    words = list(dict.fromkeys(word_of(name, value) for value in many))
    # A set's order changes from run to run, and the cases must not.
    return sorted(words) if isinstance(values, set | frozenset) else words


def word_of(name: str, value: object) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        value = FORMATS.get(str(np.dtype(value)), str(np.dtype(value)))
    for word in (str(value), repr(value)):
        back = value_of(word)
        if type(back) is type(value) and repr(back) == repr(value) and word.isprintable() and word:
            return word
    if hasattr(value, "shape"):
        raise TypeError(f'{name} is an array. State what is to be drawn, as in {name}="bf16[M, N]"')
    raise TypeError(
        f"{name} is a {type(value).__name__}, and a parameter is a number, a string, a dtype, None or a "
        "tuple. Bind anything else to the reference with functools.partial"
    )


@functools.cache
def value_of(word: str) -> object:
    if word in ("inf", "-inf", "nan"):
        return float(word)
    if word.startswith("torch."):
        torch = importlib.import_module("torch")
        if isinstance(dtype := getattr(torch, word.removeprefix("torch."), None), torch.dtype):
            return dtype
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(word)
    return word
