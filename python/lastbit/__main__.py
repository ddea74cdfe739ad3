"""The `lastbit` command, which is a program inside this package."""

import os
import signal
import sys
from pathlib import Path

PREFIX = Path(__file__).parent
# For building plugins. Only the package has these options, since only it hides its files in site-packages.
FOLDERS = {"--cmake-dir": PREFIX / "lib/cmake/lastbit", "--include-dir": PREFIX / "include"}


def main() -> None:
    if len(sys.argv) == 2 and (folder := FOLDERS.get(sys.argv[1])):
        if not folder.is_dir():
            sys.exit(f"lastbit: there is no {folder}: only a package that pip installed has it")
        print(folder)
        return
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(PREFIX / "bin/lastbit", ["lastbit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
