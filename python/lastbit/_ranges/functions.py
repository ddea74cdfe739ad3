"""The calls that must be caught before they reach the dispatcher, or that never do."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from .attention import attention
from .dispatch import outside
from .products import convolution
from .sorts_and_extremes import require_decided
from .state import Array, ReferenceFault, Tensor


def _to_list(t: Tensor) -> Any:
    with outside():
        require_decided(torch.view_as_real(t) if t.is_complex() else t, ".tolist()")
        return t.tolist()


def _to_numpy(t: Tensor, dtype: Any = None, **options: Any) -> Array:
    if t.is_floating_point() or t.is_complex():
        raise ReferenceFault("The reference takes floats into NumPy, where lastbit cannot follow. Use torch.")
    with outside():
        require_decided(t, ".numpy()")
        return np.asarray(t.numpy(), dtype)


def _plainly(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with outside():
            return method(*args, **kwargs)

    return call


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's own takes the indexes into C++ to check them, which undecided ones do not allow."""
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return (tensor[..., None] == torch.arange(count)).long()


def _tensor(data: Any, **options: Any) -> Tensor:
    """A number keeps its range, which PyTorch would round away unseen."""
    return torch.full((), data, **options) if isinstance(data, float) else torch.tensor(data, **options)


def _to(t: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if args and isinstance(args[0], str | torch.device):
        args = ("cpu", *args[1:])
    return t.to(*args, **kwargs)


_REPLACED = {
    torch.Tensor.tolist: _to_list,
    torch.Tensor.numpy: _to_numpy,
    torch.Tensor.__array__: _to_numpy,
    torch.Tensor.__repr__: _plainly(torch.Tensor.__repr__),
    torch.Tensor.__format__: _plainly(torch.Tensor.__format__),
    torch.Tensor.cuda: lambda t, *args, **kwargs: t,
    torch.Tensor.to: _to,
    torch.tensor: _tensor,
    **dict.fromkeys([torch.conv1d, torch.conv2d, torch.conv3d], convolution),
    torch.nn.functional.one_hot: _one_hot,
    torch.nn.functional.scaled_dot_product_attention: attention,
}


class FunctionMode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        function = _REPLACED.get(function, function)
        if not kwargs:
            return function(*args)
        return function(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))
