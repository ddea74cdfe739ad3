"""Ends this process when a call takes too long, and does not count the time that compilers take."""

import signal
import sys
import threading
import time
from types import FrameType

# Parts of the paths of code that compiles, tunes or imports.
COMPILERS = (
    "<frozen importlib",
    "/subprocess.py",
    "/triton/backends/",
    "/triton/compiler/",
    "/triton/runtime/driver.py",
    "/triton/testing.py",
    "/torch/_dynamo/convert_frame.py",
    "/torch/_inductor/runtime/",
    "/torch/utils/cpp_extension.py",
    "/cupy/cuda/compiler.py",
    "/jax/_src/compiler.py",
    "/numba/core/compiler",
)
TICK_SECONDS = 0.05
LEAST_SECONDS = 1.0


def is_compiling(frame: FrameType | None) -> bool:
    while frame is not None and not any(part in frame.f_code.co_filename for part in COMPILERS):
        frame = frame.f_back
    return frame is not None


class Clock:
    """The timer is the operating system's, so it also ends a hang that holds the GIL."""

    def __init__(self) -> None:
        self._limit = 0.0
        self._lock = threading.Lock()
        self._paused_with = 0.0
        threading.Thread(target=self._watch, args=(threading.get_ident(),), daemon=True).start()

    def start(self, seconds: float) -> None:
        with self._lock:
            self._limit = max(seconds, LEAST_SECONDS)
            signal.setitimer(signal.ITIMER_REAL, self._limit)

    def stop(self) -> float:
        """The seconds that counted."""
        with self._lock:
            left = signal.setitimer(signal.ITIMER_REAL, 0)[0] or self._paused_with
            self._paused_with = 0.0
            return self._limit - left

    def _watch(self, thread: int) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                if is_compiling(sys._current_frames().get(thread)):
                    self._paused_with = signal.setitimer(signal.ITIMER_REAL, 0)[0] or self._paused_with
                elif self._paused_with:
                    signal.setitimer(signal.ITIMER_REAL, self._paused_with)
                    self._paused_with = 0.0
