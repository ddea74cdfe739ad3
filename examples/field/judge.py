"""Other people's kernels, as docs/evidence/field-test.md reports them."""

import argparse
import functools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any, NamedTuple

import torch

import lastbit

WIDE = ["f32", "bf16", "f16"]
FP8 = ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"]
RULES = ["floor", "ceil", "even", "rceil"]


COMPILED: dict[object, Any] = {}


def compiled(fn: object, dynamic: bool = True) -> Any:
    """At the first call, so that the other entries do not wait for the compiler's imports."""
    if fn not in COMPILED:
        COMPILED[fn] = torch.compile(fn, dynamic=dynamic)
    return COMPILED[fn]


def cast(x: torch.Tensor, to: str) -> torch.Tensor:
    return x.to(lastbit.dtype(to, "torch"))


def convert(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return x.to(dtype)


def compiled_cast(x: torch.Tensor, to: str) -> torch.Tensor:
    return compiled(convert)(x, lastbit.dtype(to, "torch"))


def softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, -1)


def compiled_softmax(x: torch.Tensor) -> torch.Tensor:
    return compiled(softmax)(x)


def attention_weights(
    x: torch.Tensor, mask: torch.Tensor, scale: float, dropout: float, seed: int
) -> torch.Tensor:
    torch.manual_seed(seed)
    return torch.nn.functional.dropout(softmax((x * scale).masked_fill(mask == 0, -torch.inf)), dropout)


def torchao_to_mx(x: torch.Tensor, to: str, mode: str) -> tuple[torch.Tensor, torch.Tensor]:
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    element = f"fp6_{to}" if to in ("e2m3", "e3m2") else lastbit.dtype(to, "torch")
    scales, q = to_mx(x, element, 32, ScaleCalculationMode(mode))
    return q, scales


def liger_softmax(x: torch.Tensor) -> torch.Tensor:
    from liger_kernel.ops.softmax import LigerSoftmaxFunction

    return LigerSoftmaxFunction.apply(x)


class Entry(NamedTuple):
    op: Any  # A name, or what lastbit.op returns.
    fn: Callable[..., object]
    takes: dict[str, Any]  # How to call it, and its preconditions.
    follows: dict[str, Any]  # Its conventions, which `identify` is not told.


PYTORCH = {"preset": "pytorch"}
SPECIAL = {"overflow": "special", "round": "nearest"}
ENTRIES = {
    "cast": Entry("cast", cast, {"dtype": WIDE, "to": [*FP8, *WIDE, "e8m0"]}, SPECIAL),
    "widen": Entry("cast", cast, {"dtype": [*FP8, "e8m0"], "to": WIDE}, SPECIAL),
    "softmax": Entry("softmax", softmax, {"dtype": WIDE}, PYTORCH),
    "masked-softmax": Entry(
        "softmax",
        attention_weights,
        {"mask": 1, "scale": [1, 0.125], "dropout": [0, 0.1], "seed": [1, 2]},
        PYTORCH,
    ),
    "liger": Entry("softmax", liger_softmax, {"dtype": "bf16"}, PYTORCH),
    "compiled-e4m3": Entry("cast", compiled_cast, {"to": "e4m3"}, {"overflow": "saturate"}),
    "compiled-softmax": Entry("softmax", compiled_softmax, {"dtype": "bf16"}, PYTORCH),
}
for rule in RULES:
    ENTRIES[f"torchao-{rule}"] = Entry(
        "mx_quantize",
        functools.partial(torchao_to_mx, mode=rule),
        {
            "dtype": ["f32", "bf16"],
            "to": ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"],
            "cols": range(32, 4097, 32),
            "layouts": "contiguous",
        },
        {"preset": "torchao", "rule": rule},
    )


def judge(word: str, device: str, deadline: float | None) -> str:
    """`word` is NAME[,OPTION=VALUE]..., or identify:NAME[,...]."""
    name, *settings = word.removeprefix("identify:").split(",")
    pairs = (setting.split("=", 1) for setting in settings)
    options: dict[str, Any] = {option: int(value) if value.isdigit() else value for option, value in pairs}
    op, fn, takes, follows = ENTRIES[name]
    call: dict[str, Any] = {"framework": "torch", "device": device, **takes}
    try:
        if word.startswith("identify:"):
            call.pop("layouts", None)
            call = {option: value[0] if isinstance(value, list) else value for option, value in call.items()}
            return str(lastbit.identify(op, fn, **call | options))
        call["cases"] = 10_000
        if deadline:
            if time.time() > deadline - 1:
                return "not run: the time is up"
            options["seconds"] = min(deadline - time.time(), options.get("seconds", deadline))
        return str(lastbit.check(op, fn, **call | follows | options))
    except (lastbit.Finding, lastbit.NotRun) as failure:
        return str(failure.report or failure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The names: {', '.join(ENTRIES)}")
    parser.add_argument("words", nargs="*", default=ENTRIES, metavar="[identify:]NAME[,OPTION=VALUE]...")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--seconds", type=float, help="for all checks together")
    arguments = parser.parse_args()
    deadline = arguments.seconds and time.time() + arguments.seconds
    # Processes, since references in Python would share one thread's time.
    with ProcessPoolExecutor(arguments.at_once, multiprocessing.get_context("fork")) as pool:
        words = {pool.submit(judge, word, arguments.device, deadline): word for word in arguments.words}
        for future in as_completed(words):
            print(f"== {words[future]}\n{future.exception() or future.result()}\n", flush=True)


if __name__ == "__main__":
    main()
