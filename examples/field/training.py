"""More norms, activations and losses with their gradients, on PyTorch, torch.compile and Liger.

PyTorch's function on the CPU is the reference for its own kernels on a GPU.
"""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from judge import ENTRIES, Entry, main
from layers import MATRIX, ROWS, Function, for_inductor, for_liger, gradients, liger, through_inductor
from torch import Tensor

import lastbit

X, ROW, EACH, ONE = "dtype[M, N]", "dtype[N]", "dtype[M]", "dtype[1]"
IMAGE, CHANNELS = "dtype[B, 2*G, N]", "dtype[2*G]"
LABELS = lastbit.Index("i64[M]", below="N", skip=-100)
TRAINING: dict[str, Entry] = {}


def with_gradients(name: str, forward: Function, names: list[str]) -> Function:
    def both(*arguments: Tensor, **keywords: Tensor) -> object:
        *inputs, dy = *arguments, *(keywords[key] for key in names[len(arguments) :])
        return gradients(forward, dy, *inputs)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    both.__signature__ = inspect.Signature([inspect.Parameter(key, kind) for key in names])  # type: ignore[attr-defined]
    both.__name__ = name
    return both


def add(
    name: str,
    forward: Function,
    inputs: dict[str, Any],
    y: str,
    sizes: dict[str, Any],
    in_liger: Function | None = None,
) -> None:
    names = [*inputs, "dy"]
    returns = {"y": y} | {f"d{key}": spec for key, spec in inputs.items() if isinstance(spec, str)}
    op = lastbit.op(
        with_gradients(name, forward, names), **inputs, dy=y, dtype=["bf16", "f16", "f32"], returns=returns
    )
    TRAINING[f"eager-{name}"] = Entry(
        op, with_gradients("eager", forward, names), sizes | {"layouts": "strided"}, {}
    )
    TRAINING[f"compiled-{name}"] = Entry(
        op, with_gradients("compiled", through_inductor(forward), names), for_inductor(sizes), {}
    )
    if in_liger:
        in_liger.__name__ = f"liger_{name}"
        TRAINING[f"liger-{name}"] = Entry(op, with_gradients("liger", in_liger, names), for_liger(sizes), {})


def poly_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    terms = (F.rms_norm(x.float() ** power, x.shape[-1:], eps=1e-6) * w[3 - power] for power in (1, 2, 3))
    return sum(terms, b).to(x.dtype)


def capped_loss(x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(30 * torch.tanh(x.float() / 30), labels, label_smoothing=0.1, reduction="none").to(
        x.dtype
    )


IMAGES = {"B": range(1, 40), "G": range(1, 9), "N": range(1, 2049)}
NORM = {"x": IMAGE, "w": CHANNELS, "b": CHANNELS}
PAIR = {"x": X, "t": X}
add(
    "group_norm",
    lambda x, w, b: F.group_norm(x, len(w) // 2, w, b),
    NORM,
    IMAGE,
    IMAGES | {"N": range(2, 2049)},
    lambda x, w, b: liger("group_norm", "GroupNorm", x, w, b, len(w), len(w) // 2, 1e-5),
)
add(
    "batch_norm",
    lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
    NORM,
    IMAGE,
    IMAGES | {"N": range(2, 2049)},
)
add(
    "instance_norm",
    lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    NORM,
    IMAGE,
    IMAGES | {"N": range(2, 2049)},
)
add("normalize", lambda x: F.normalize(x.float()).to(x.dtype), {"x": X}, X, MATRIX)
add(
    "poly_norm",
    poly_norm,
    {"x": X, "w": "dtype[3]", "b": "dtype[]"},
    X,
    MATRIX,
    lambda x, w, b: liger("poly_norm", "PolyNorm", x, w, b),
)
add(
    "dyt",
    lambda x, a, w, b: (torch.tanh(a.float() * x) * w + b).to(x.dtype),
    {"x": X, "a": ONE, "w": ROW, "b": ROW},
    X,
    MATRIX,
    lambda x, a, w, b: liger("dyt", "DyT", x, a, w, b),
)
add("softmax", lambda x: x.softmax(-1), {"x": X}, X, MATRIX, lambda x: liger("softmax", "Softmax", x))
add("log_softmax", lambda x: x.log_softmax(-1), {"x": X}, X, MATRIX)
add("column_softmax", lambda x: x.softmax(0), {"x": X}, X, MATRIX)
add("logsumexp", lambda x: x.logsumexp(-1), {"x": X}, EACH, MATRIX)
add("var", lambda x: x.var(-1, correction=0), {"x": X}, EACH, MATRIX)
add("cumsum", lambda x: x.cumsum(-1), {"x": X}, X, MATRIX)
add("swiglu", lambda x, t: F.silu(x) * t, PAIR, X, MATRIX, lambda x, t: liger("swiglu", "SiLUMul", x, t))
add(
    "geglu",
    lambda x, t: F.gelu(x, approximate="tanh") * t,
    PAIR,
    X,
    MATRIX,
    lambda x, t: liger("geglu", "GELUMul", x, t),
)
add(
    "relu_squared",
    lambda x: F.relu(x).square(),
    {"x": X},
    X,
    MATRIX,
    lambda x: liger("relu_squared", "ReLUSquared", x),
)
add("softplus", lambda x: F.softplus(x), {"x": X}, X, MATRIX)
add(
    "capped_loss",
    capped_loss,
    {"x": X, "labels": LABELS},
    EACH,
    MATRIX,
    lambda x, labels: liger("cross_entropy", "CrossEntropy", x, labels, None, -100, 0.0, 0.1, "none", 30.0)[
        0
    ],
)
add(
    "mean_loss",
    lambda x, labels: F.cross_entropy(x, labels),
    {"x": X, "labels": LABELS},
    "dtype[]",
    MATRIX,
    lambda x, labels: liger("cross_entropy", "CrossEntropy", x, labels, None)[0],
)
add("binary_loss", lambda x, t: F.binary_cross_entropy_with_logits(x, t, reduction="none"), PAIR, X, MATRIX)
add("mse_loss", lambda x, t: F.mse_loss(x, t), PAIR, "dtype[]", MATRIX)
add(
    "embedding",
    lambda table, ids: F.embedding(ids, table),
    {"table": "dtype[S, N]", "ids": lastbit.Index("i64[M]", below="S")},
    X,
    {"M": ROWS, "S": range(1, 9), "N": range(1, 1025)},
    lambda table, ids: liger("experimental.embedding", "Embedding", table, ids),
)

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(TRAINING)
    main()
