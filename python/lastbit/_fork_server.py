"""Makes workers by fork, from a process that has imported PyTorch and has never touched a GPU.

Shrinking a crash takes dozens of workers, and each test one. A new interpreter would take seconds.
"""

import contextlib
import fcntl
import importlib
import mmap
import os
import pickle
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from . import _compiling, _core
from ._hooks.configs import NOTICE, NOTICE_BYTES
from ._job import Job
from ._report import NotRun
from ._worker import FRAMES_SHOWN, STACK_SIGNAL, serve

LIFELINE = 0  # The server's standard input. When it closes, every worker ends.
WORKER_DESCRIPTORS = (1, 2, 3, 4)  # The last two are those of harness/worker/wire.h.
START = """
import os, sys
os.dup2(0, 3), os.dup2(0, 4)  # Keeps them free for the workers.
sys.path[:] = sys.argv[3:]
from lastbit._fork_server import listen
listen(int(sys.argv[1]), sys.argv[2])
"""


class ForkServer:
    """The caller's end. The server ends with this object."""

    _latest: "ForkServer | None" = None
    _lock = threading.Lock()

    @classmethod
    def shared(cls) -> "ForkServer":
        """Libraries read the environment when they are imported, so a changed one needs a new server."""
        environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        with cls._lock:
            latest = cls._latest
            if latest is None or latest.environment != environment or latest.process.poll() is not None:
                latest = cls._latest = cls(environment)
            return latest

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.folder = Path(tempfile.mkdtemp(prefix="lastbit-"))
        # A socket's path may have only 107 bytes, and that of a temporary folder may be longer.
        handle = os.open(self.folder, os.O_PATH)
        self.address = f"/proc/{os.getpid()}/fd/{handle}/server"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self.address)
            listener.listen(128)
            number = fcntl.fcntl(listener, fcntl.F_DUPFD_CLOEXEC, max(WORKER_DESCRIPTORS) + 1)
        defaults = {
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # Asking CUDA itself makes a process unfit to fork.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool would start again with each worker.
        }
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, str(number), self.folder, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[number],
            env=defaults | environment,
            start_new_session=True,
        )
        os.close(number)
        self.stop = weakref.finalize(self, stop, self.process, self.folder, handle, os.getpid())

    @contextlib.contextmanager
    def command_for(self, job: Job) -> Iterator[list[str]]:
        """The command that starts a worker."""
        handle, path = tempfile.mkstemp(dir=self.folder)
        try:
            with open(handle, "wb") as file:
                pickle.dump(job, file)
            stand_in = str(Path(__file__).with_name("_stand_in.py"))
            yield [sys.executable, "-I", "-S", stand_in, self.address, path]
        finally:
            Path(path).unlink(missing_ok=True)

    def start_subject(self, command: list[str]) -> _core.Subject:
        def is_compiling(worker: int) -> bool:
            return _compiling.is_compiling(self.folder, worker)

        def explain(printed: str, timed_out: bool) -> str:
            if not self.stop.alive or self.process.poll() is not None:
                raise NotRun(f"the process that starts the workers has ended\n{printed}".rstrip())
            advice = ["If it is only slow, raise timeout="] if timed_out else []
            return "".join(f"\n{line}" for line in [*last_words(printed), *advice])

        return _core.start_subject(command, is_compiling, STACK_SIGNAL, explain)


def stop(process: "subprocess.Popen[bytes]", folder: Path, handle: int, owner: int) -> None:
    if os.getpid() != owner:
        return
    process.kill()
    process.communicate()
    os.close(handle)
    shutil.rmtree(folder, ignore_errors=True)


def last_words(printed: str) -> list[str]:
    """The kernel's frames in the stack that faulthandler printed, and what came before that."""
    notices = [line for line in printed.splitlines() if line.startswith(NOTICE)]
    printed = "\n".join(line for line in printed.splitlines() if line not in notices)
    own_words, *stack = re.split(
        r"^(?:Fatal Python error:|Stack \(most recent)", printed, maxsplit=1, flags=re.M
    )
    frames = [line for line in "".join(stack).splitlines() if line.startswith("  File ")]
    ours = [str(Path(__file__).parent) in frame for frame in frames]
    frames = frames[: min(FRAMES_SHOWN, ours.index(True) if any(ours) else len(frames))]
    return [*notices, *reversed(frames), *own_words.strip().splitlines()[-FRAMES_SHOWN:]]


def in_child(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def listen(number: int, folder: str) -> None:
    listener = socket.socket(fileno=number)
    while LIFELINE not in select.select([LIFELINE, number], [], [])[0]:
        with listener.accept()[0] as stand_in:
            path, descriptors, _, _ = socket.recv_fds(stand_in, 4096, len(WORKER_DESCRIPTORS))
            if descriptors:
                job = pickle.loads(Path(os.fsdecode(path)).read_bytes())
                start_keeper(job, Path(folder), listener, stand_in, descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def start_keeper(
    job: Job, folder: Path, listener: socket.socket, stand_in: socket.socket, descriptors: list[int]
) -> None:
    """The keeper is the worker's parent: it tells the stand-in how that ended, or ends it if that goes."""
    for name in job.preloaded:
        with contextlib.suppress(Exception):  # The worker will meet it again, and can report it.
            importlib.import_module(name)

    notice = mmap.mmap(-1, NOTICE_BYTES)  # What the worker cannot say once it has died.

    def work() -> None:
        os.setpgid(0, 0)
        stand_in.close()
        os.dup2(os.open(os.devnull, os.O_RDONLY), LIFELINE)
        _compiling.watch(folder)
        serve(job, notice)

    def keep() -> None:
        listener.close()
        for descriptor, target in zip(descriptors, WORKER_DESCRIPTORS, strict=True):
            os.dup2(descriptor, target, inheritable=target <= 2)
            os.close(descriptor)
        worker = in_child(work)

        def end_worker() -> None:
            for kill in (os.killpg, os.kill):  # Its compilers too.
                with contextlib.suppress(ProcessLookupError):
                    kill(worker, signal.SIGKILL)

        def watch() -> None:
            select.select([LIFELINE, stand_in.fileno()], [], [])
            end_worker()

        threading.Thread(target=watch, daemon=True).start()
        # It stays a zombie, so that its number cannot go to another process.
        ended = os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        end_worker()
        _compiling.flag_path(folder, worker).unlink(missing_ok=True)
        status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        with contextlib.suppress(OSError):
            if status != 0:
                os.write(2, notice[:].rstrip(b"\0"))
            stand_in.sendall(str(status).encode())
        os.waitpid(worker, 0)

    in_child(keep)
