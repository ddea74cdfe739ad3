"""The process in which the user's function runs, so that a crash, a GPU fault or a hang costs only that."""

import faulthandler
import mmap
import signal
import sys
import traceback
from pathlib import Path
from typing import TypeAlias

import numpy as np

from . import _core, _torch_compile, ptx
from ._arrays import NUMPY, arrays_named, is_ptx, specs_of
from ._core import Result
from ._earlier_results import EarlierResults
from ._gpu import Gpu
from ._hooks.allocations import Allocations
from ._hooks.configs import Autotuners, given_config, taken_by
from ._job import Job
from ._report import Unsupported
from ._signature import BadResult, Signature, in_order_of_returns, outputs_in, store, without_in_place
from .ptx._device import executor
from .ptx._triton import suspect_interpreter

HINT = (
    "If the kernel is not meant to take this case, say so with a parameter, as in\n"
    "{1}=range(32, 4097, 32), with values=, layouts= or refuses=({0},), or raise lastbit.Unsupported."
)
FRAMEWORK_HINT = 'add framework="torch" if the kernel takes tensors. It was given NumPy arrays.'
FRAMES_SHOWN = 6
FIRST_POISON = 0xFF  # That of a case's first call.
STACK_SIGNAL = signal.SIGRTMIN + 7  # One that a kernel is unlikely to use.


Place: TypeAlias = tuple[int, list[int], bool]  # An address, strides, and whether an output is in place.


class Worker:
    def __init__(self, job: Job, notice: mmap.mmap) -> None:
        self.on_ptx = is_ptx(job.device)
        if self.on_ptx:
            ptx.enable(job.device)
        self.gpu = (
            None if job.device == "cpu" or self.on_ptx else Gpu(job.device, job.promises.current_stream)
        )
        self.arrays = self.gpu.arrays if self.gpu else arrays_named(job.framework)
        self.allocations = Allocations()
        self.autotuners = Autotuners(job.is_old, notice)
        self.fn, self.refuses, self.configs = job.load()
        self.is_old = job.is_old
        self.signature = Signature(self.fn, job.asked_for)
        self.compilations = job.compilations
        self.earlier = EarlierResults()

    def call(
        self, call: _core.Call, places: list[Place], poison: int, may_wait: bool, config: _core.Config
    ) -> tuple[Result, str, list[str]]:
        """The result, its reason, and the outputs that were left out."""
        _torch_compile.forbid_eager_fallback(self.compilations)
        try:
            omitted = self.compute(call, places, poison, may_wait, config)
            return Result.ok, suspect_interpreter(call), omitted
        except BaseException as error:
            if self.allocations.gives_way_to(error):
                has_lost_an_input = any(in_place for *_, in_place in places) or any(
                    spec.is_read and spec.is_written for spec in specs_of(call)
                )
                if has_lost_an_input:
                    return Result.unsupported, "it resized a guarded tensor. Later calls had no guards", []
                return self.call(call, places, poison, may_wait, config)
            result, reason = self.explain(error, call)
            return result, reason.encode(errors="replace").decode(), []
        finally:
            sys.stdout.flush()

    def annotate(self, outcome: _core.Outcome) -> None:
        """Adds what was seen during the last call. Its `coverage`, if any, guides lastbit.fuzz."""
        self.allocations.annotate(outcome)
        self.autotuners.annotate(outcome)

    def compute(
        self, call: _core.Call, places: list[Place], poison: int, may_wait: bool, config: _core.Config
    ) -> list[str]:
        specs = specs_of(call)
        tensors, buffers = {}, {}
        for spec, (address, strides, is_in_place) in zip(specs, places, strict=True):
            tensors[spec.name] = self.arrays.view(spec, address, strides)
            if is_in_place:
                buffers[spec.name] = tensors[spec.name]
        in_place = dict(buffers)
        buffers |= {spec.name: tensors[spec.name] for spec in self.signature.buffers(specs)}
        positional, keywords = self.signature.arguments(call, specs, lambda spec: tensors[spec.name])
        settings = given_config(self.configs, config)
        keywords |= taken_by(self.signature, settings) if self.is_old else settings

        returned = [spec for spec in specs if spec.is_written and spec.name not in buffers]
        self.poison_free_memory([spec.byte_count for spec in returned], poison)
        self.allocations.begin(poison, may_wait)
        self.autotuners.begin(config, is_first_call=may_wait and poison == FIRST_POISON)
        # The cases overflow and hold NaNs on purpose.
        with np.errstate(all="ignore"):
            result = self.fn(*positional, **keywords)
        if self.gpu and may_wait:
            self.gpu.synchronize_all()

        result = in_order_of_returns(result, call, buffers)
        outputs = outputs_in(without_in_place(result, specs, in_place), specs, buffers)
        if may_wait:
            self.allocations.inspect(outputs, tensors.values())
        for spec in specs:
            if spec.name in outputs:
                store(self.arrays, spec, outputs[spec.name], tensors[spec.name])
        if may_wait:
            self.earlier.check_and_add(outputs, tensors.values())
        # A tensor that is read and written may have been updated in place.
        return [spec.name for spec in returned if spec.name not in outputs and not spec.is_read]

    def poison_free_memory(self, sizes: list[int], poison: int) -> None:
        """For what compiled code allocates: it gets these blocks, and none with an earlier right answer."""
        blocks = [self.arrays.empty([size], "uint8") for size in sizes]
        for block in blocks:
            block[...] = poison

    def explain(self, error: BaseException, call: _core.Call) -> tuple[Result, str]:
        try:
            if self.gpu:
                self.gpu.synchronize_all()
        except RuntimeError as fault:
            return Result.fault, first_line(fault)
        kind = type(error).__name__
        if isinstance(error, BadResult):
            return Result.error, str(error)
        if isinstance(error, Unsupported):
            return Result.unsupported, first_line(error)
        if self.on_ptx and isinstance(error, NotImplementedError):  # What PyTorch has only for a GPU.
            return Result.unsupported, first_line(error)
        if _torch_compile.is_limit_error(error):
            _torch_compile.silence_limit_warnings()  # Once is enough.
            return Result.unsupported, _torch_compile.LIMIT_REACHED
        if kind == "OutOfMemoryError":
            return Result.unsupported, _core.too_little_memory
        if isinstance(error, self.refuses):
            return Result.unsupported, f"{kind}: {first_line(error)}"
        ours = str(Path(__file__).parent)
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith(ours)
        ]
        where = f" in {frames[-1].name}" if frames else ""
        lines = "".join(traceback.format_list(frames[-FRAMES_SHOWN:]))
        extents = call.parameter_names()[: call.count_extents()]
        example = "cols" if "cols" in extents or not extents else extents[-1]
        raised = f"{kind}{where}: {str(error).strip()}\n{lines}"
        if self.arrays is NUMPY and "numpy.ndarray" in str(error):
            return Result.error, f"{FRAMEWORK_HINT}\n{raised.rstrip()}"
        return Result.error, raised + HINT.format(kind, example)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def serve(job: Job, notice: mmap.mmap) -> None:
    # What these print as the process dies becomes the finding's traceback.
    faulthandler.enable(all_threads=False)
    faulthandler.register(STACK_SIGNAL, all_threads=False, chain=True)
    try:
        worker = Worker(job, notice)
    except BaseException as error:
        cause = "".join(traceback.format_exception(error, limit=-FRAMES_SHOWN)).rstrip()
        _core.refuse_to_serve(f"{job.name} cannot run on {job.device} here: {first_line(error)}\n{cause}")
    else:
        around = executor().on_device if worker.on_ptx else None
        _core.serve(
            job.name, worker.call, worker.annotate, worker.gpu, job.promises, job.patches.lost(), around
        )
