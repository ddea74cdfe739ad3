"""Joins what a user's op states with what one check of it does."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _core
from .._preconditions import Layouts, OwnValues, Values, spell_layouts, spell_values
from .definition import Op
from .inputs import Input
from .words import words_of

OF_SIGN_OR_FRACTION = {"positive", "pow2"}


class Stated(NamedTuple):
    op: str | _core.Op
    parameters: Mapping[str, Any]  # Those that `op` does not hold already.
    values: str
    layouts: str
    limits: list[str]  # A report's words for the rest.


def state(
    op: str | Op,
    parameters: Mapping[str, Any],
    values: Values | None,
    layouts: Layouts,
    allow: tuple[str, ...],
) -> Stated:
    __tracebackhide__ = True
    if not isinstance(op, Op):
        if allow:
            raise TypeError(
                f"allow= is for an op from lastbit.op. {op} has parameters for that: see lastbit ops"
            )
        words = {
            "values": spell_values("any" if values is None else values),
            "layouts": spell_layouts(layouts),
        }
        limits = [f"{name}={word}" for name, word in words.items() if word != "any"]
        return Stated(op, parameters, words["values"], words["layouts"], limits)

    own = {name: words_of(name, value) for name, value in parameters.items() if name in op.parameters}
    extents = {name: value for name, value in parameters.items() if name not in own and value is not None}
    inputs = {name: tensor for name, tensor in op.tensors.items() if isinstance(tensor, Input)}

    of_values = layered("moderate" if values is None else values, "moderate", inputs, "values")
    shown = {name: with_moderate(stated) for name, stated in of_values.items()}
    filled = {name: "any" for name, tensor in inputs.items() if tensor.fill is not None}
    all_values = spell_layers(shown | filled)
    all_layouts = spell_layers(layered(layouts, "any", inputs, "layouts"))

    limits = [f"{name}={','.join(words)}" for name, words in own.items()]
    if (word := spell_layers(shown)) != "any":
        limits.append(f"values={word}" + (" (the default for your own op)" if values is None else ""))
    limits += [f"layouts={all_layouts}"] if all_layouts != "any" else []
    limits += [f"allow={','.join(allow)}"] if allow else []
    return Stated(op.bind(own, all_values, extents, allow), extents, all_values, all_layouts, limits)


def layered(given: Any, default: str, inputs: Mapping[str, Input], field: str) -> dict[str, str]:
    """By tensor, with "" for the rest. What a check says of one tensor wins, and then what its Input says."""
    own = {
        name: getattr(tensor, field) for name, tensor in inputs.items() if getattr(tensor, field) is not None
    }
    layers = {"": default, **own, **given} if isinstance(given, Mapping) else {"": given, **own}
    spell = spell_values if field == "values" else spell_layouts
    return {name: spell(stated) for name, stated in layers.items()}


def with_moderate(words: str) -> str:
    """Who asks for positive values has said nothing of their size."""
    return (
        f"moderate,{words}" if {word.strip() for word in words.split(",")} <= OF_SIGN_OR_FRACTION else words
    )


def spell_layers(layers: Mapping[str, OwnValues]) -> str:
    return ",".join(f"{name}={words}" if name else str(words) for name, words in layers.items())


def bind_for_saved(op: Op, path: "str | os.PathLike[str]", allow: tuple[str, ...]) -> _core.Op:
    """The check that saved a case may have given a parameter other values than the op does."""
    __tracebackhide__ = True
    parameters = {name: list(words) for name, words in op.parameters.items()}
    for saved in _core.saved_parameters(os.fspath(path)):
        for name, word in saved:
            if name in parameters and word not in parameters[name]:
                parameters[name].append(word)
    return op.bind(parameters, allow=allow)
