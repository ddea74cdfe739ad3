"""What the harness starts as its worker: _stand_in.py SERVER JOB.

It hands its descriptors to the fork server, and ends when and as the real worker does.
It imports nothing slow.
"""

import os
import resource
import signal
import socket
import sys


def die_of(number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(sys.argv[1])
        socket.send_fds(server, [sys.argv[2].encode(errors="surrogateescape")], [1, 2, 3, 4])
        # An exit status, or minus a signal. Nothing comes if the worker's keeper was killed.
        status = int(server.recv(16) or -signal.SIGKILL)
    if status < 0:
        die_of(-status)
    os._exit(status)
