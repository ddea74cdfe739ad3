"""What the harness starts as its worker: _stand_in.py SERVER JOB.

It hands its descriptors to the fork server, and lives as long as the real worker. It imports nothing slow.
"""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(sys.argv[1])
        socket.send_fds(server, [sys.argv[2].encode(errors="surrogateescape")], [1, 2, 3, 4])
        server.recv(1)
