"""The wheel, as pip builds and installs it."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from conftest import ROOT, python

BUILD = Path(os.environ.get("LASTBIT_BUILD", ROOT / "build"))


def cached(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def pip_wheel(folder, *defines, status=0):
    settings = [f"build-dir={folder}", *(f"cmake.define.{define}" for define in defines)]
    command = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index", ROOT]
    command += [f"--config-settings={setting}" for setting in settings]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_installed_wheel_works_away_from_the_checkout(monkeypatch):
    # Beside the build folder and with its flags, so that ccache has every object already.
    same = [
        f"{name}={cached(name)}"
        for name in ("CMAKE_CXX_COMPILER", "CMAKE_CXX_COMPILER_LAUNCHER", "LASTBIT_WERROR", "LASTBIT_FUZZING")
    ]
    pip_wheel(f"{BUILD}-wheel", *same, "LASTBIT_CUDA=OFF", "LASTBIT_HIP=OFF")
    (wheel,) = Path().glob("lastbit-*.whl")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("env")
    python("-m", "pip", "--python", "env/bin/python", "install", "--no-deps", "--no-index", wheel)
    (site,) = Path("env/lib").glob("*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def printed_by(program, *arguments):
        return subprocess.check_output([f"env/bin/{program}", *arguments], text=True)

    version = wheel.name.split("-")[1]
    assert printed_by("lastbit", "--version") == f"lastbit {version}\n"
    report = printed_by("lastbit", "check", "cast", "--cases", "20")
    assert "PASS cast on emu:" in report
    assert "Not run: cuda" in report
    code = """if True:
        import lastbit
        print(lastbit.__file__, lastbit.__version__)
        print(lastbit.check("cast", lambda x: lastbit.run("cast", x, backend="emu"), cases=20))
    """
    assert re.match(rf".*/env/lib/.* {version}\nPASS cast", printed_by("python", "-c", code))
    Path("test_nothing.py").write_text("def test_nothing(): pass")
    assert re.search(f"plugins: .*lastbit-{version}", printed_by("python", "-m", "pytest", "test_nothing.py"))
    assert {"py.typed", "_core.pyi"} <= {path.name for path in (site / "lastbit").iterdir()}


def test_a_source_install_names_the_packages_that_it_lacks(tmp_path):
    hidden = [f"CMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "Boost")]
    printed = pip_wheel(tmp_path / "build", *hidden, "LASTBIT_CUDA=OFF", status=1)
    assert "apt-get install libboost-context-dev libfmt-dev\n" in printed
