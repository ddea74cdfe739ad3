"""A module as the kernel of an op whose reference is a module too."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any


class WithWeights:
    """Takes each case's weights by name, and calls the module with those in place of its own."""

    def __init__(self, module: Any, paths: Mapping[str, str]) -> None:
        self.module, self.paths = module, paths
        self.__name__ = type(module).__name__
        own = inspect.signature(getattr(module, "_orig_mod", module).forward).parameters.values()
        weights = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in paths]
        self.__signature__ = inspect.Signature(sorted([*own, *weights], key=lambda argument: argument.kind))

    def __call__(self, *inputs: object, **keywords: object) -> object:
        import torch

        weights = {path: keywords.pop(name) for name, path in self.paths.items()}
        return torch.func.functional_call(self.module, weights, inputs, keywords)


def taking_weights(fn: Callable[..., object], names: Mapping[str, str]) -> Callable[..., object]:
    """`fn` itself, unless it is a module that has parameters of the names that the reference's have."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(fn, torch.nn.Module):
        return fn
    own = {path.removeprefix("_orig_mod."): path for path, _ in (*fn.named_parameters(), *fn.named_buffers())}
    paths = {name: own[path] for name, path in names.items() if path in own}
    return WithWeights(fn, paths) if paths else fn
