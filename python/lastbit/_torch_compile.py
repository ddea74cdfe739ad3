"""All that lastbit knows of torch.compile's insides, which any release of PyTorch may change."""

import importlib
import inspect
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

PACKAGE = "torch._dynamo"
# Parts of the paths of its code that compiles, and of its code that times kernels to tune them.
COMPILER = "/torch/_dynamo/convert_frame.py"
TUNER = "/torch/_inductor/runtime/"
LIMIT_REACHED = (
    "torch.compile reached its limit of compilations, and would run the function eagerly. "
    "Narrow the cases, compile with dynamic=True, or raise torch._dynamo.config.recompile_limit"
)


def config() -> Any:
    """None until something has been compiled."""
    return sys.modules.get(f"{PACKAGE}.config")


def recompile_limit() -> int:
    return int(config().recompile_limit) if config() else 0


def forbid_eager_fallback(compilations: int) -> None:
    """After 8 compilations of a function, torch.compile would run it eagerly, and we would judge that."""
    settings = config()
    if settings is not None and not settings.fail_on_recompile_limit_hit:
        settings.recompile_limit = max(settings.recompile_limit, compilations)
        settings.accumulated_recompile_limit = max(settings.accumulated_recompile_limit, 4 * compilations)
        settings.fail_on_recompile_limit_hit = True
        settings.suppress_errors = False


def is_limit_error(error: BaseException) -> bool:
    return type(error).__name__ == "FailOnRecompileLimitHit"


def silence_limit_warnings() -> None:
    logging.getLogger(f"{PACKAGE}.convert_frame").setLevel(logging.ERROR)


def patches_for_ptx(
    architecture: int, multiprocessors: int, add_caveat: Callable[[str], None]
) -> dict[str, Callable[[Any], None]]:
    """By module, what makes Inductor write Triton for CPU tensors, and compile that for a GPU."""

    def choose_triton(settings: Any) -> None:
        settings.cpu_backend = "triton"
        settings.compile_threads = 1
        settings.use_static_cuda_launcher = False
        settings.bundle_triton_into_fx_graph_cache = False  # Loading a bundle asks CUDA for its device.
        settings.triton.autotune_pointwise = False

    def keep_cache_apart(paths: Any) -> None:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(paths.cache_dir(), f"lastbit-ptx-{architecture}")

    def target_gpu(heuristics: Any) -> None:
        heuristics.triton_helpers.set_driver_to_cpu = lambda: None
        target, tuner = heuristics.GPUTarget, heuristics.CachingAutotuner
        heuristics.GPUTarget = lambda *given: target("cuda", architecture, 32)
        tuner.bench = lambda *arguments, **keywords: 1.0
        run = tuner.run

        def run_with_caveat(*arguments: Any, **keywords: Any) -> Any:
            add_caveat("torch.compile wrote these kernels for CPU tensors, and may write others for a GPU")
            return run(*arguments, **keywords)

        tuner.run = run_with_caveat

    def fix_multiprocessors(hints: Any) -> None:
        """Or how a reduction is split would follow this machine's number of cores."""
        create = hints.DeviceProperties.create
        hints.DeviceProperties.create = lambda device: create(device)._replace(
            multi_processor_count=multiprocessors
        )

    def report_cuda(variables: Any) -> None:
        variables.TensorVariable.method_attr_is_cuda = lambda *given: variables.ConstantVariable.create(True)

    return {
        "torch._inductor.config": choose_triton,
        "torch._inductor.runtime.cache_dir_utils": keep_cache_apart,
        "torch._inductor.runtime.hints": fix_multiprocessors,
        "torch._inductor.runtime.triton_heuristics": target_gpu,
        f"{PACKAGE}.variables.tensor": report_cuda,
    }


def compile_again(original: object, backend: object, fullgraph: bool, dynamic: bool | None) -> object:
    dynamo = importlib.import_module(PACKAGE)
    return dynamo.optimize(backend=backend, nopython=fullgraph, dynamic=dynamic)(original)


def is_compiled_module(obj: object) -> bool:
    return any(
        kind.__name__ == "OptimizedModule" and kind.__module__.startswith("torch.")
        for kind in type(obj).__mro__
    )


def is_compiled_function(obj: object) -> bool:
    is_wrapper = is_defined_in(obj, "torch/_dynamo/eval_frame.py")
    return is_wrapper and type(enclosed(obj, "self")).__name__ == "OptimizeContext"


def reduce(compiled: Any) -> Any:
    """For pickle: how to make a compiled module or function again from what it wraps."""
    if is_compiled_module(compiled):
        original, context = compiled._orig_mod, compiled.dynamo_ctx
    else:
        original, context = compiled._torchdynamo_orig_callable, enclosed(compiled, "self")
        if is_defined_in(original, "_dynamo/external_utils.py"):
            original = inspect.getclosurevars(original).nonlocals["fn"]
    backend = context.callback
    while type(backend).__module__ != "torch":
        backend = getattr(backend, "_torchdynamo_orig_backend", None) or backend._torchdynamo_orig_callable
    return compile_again, (original, backend, getattr(context, "fullgraph", False), context._dynamic)


def is_defined_in(obj: object, file: str) -> bool:
    return inspect.isfunction(obj) and obj.__code__.co_filename.endswith(file)


def enclosed(function: Any, name: str) -> Any:
    return inspect.getclosurevars(function).nonlocals.get(name)
