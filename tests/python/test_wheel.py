"""The wheel, as pip builds and installs it."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from conftest import ROOT, copy_example, replace_in

BUILD = Path(os.environ.get("LASTBIT_BUILD", ROOT / "build"))


def cached(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def run(*command, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def pip_wheel(build, wheels, *defines, status=0):
    settings = [f"build-dir={build}", *(f"cmake.define.{define}" for define in defines)]
    options = ["--no-build-isolation", "--no-deps", "--no-index", f"--wheel-dir={wheels}"]
    options += [f"--config-settings={setting}" for setting in settings]
    return run(sys.executable, "-m", "pip", "wheel", *options, ROOT, status=status)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Beside the build folder and with its flags, so that ccache has every object already.
    names = ("CMAKE_CXX_COMPILER", "CMAKE_CXX_COMPILER_LAUNCHER", "LASTBIT_WERROR", "LASTBIT_FUZZING")
    same = [f"{name}={cached(name)}" for name in (*names, "LASTBIT_UNITY")]
    folder = tmp_path_factory.mktemp("wheel")
    pip_wheel(f"{BUILD}-wheel", folder, *same, "LASTBIT_CUDA=OFF", "LASTBIT_HIP=OFF")
    (path,) = folder.glob("lastbit-*.whl")
    return path


@pytest.fixture(scope="module")
def env(wheel, tmp_path_factory):
    """A virtual environment that has the wheel."""
    folder = tmp_path_factory.mktemp("user") / "env"
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def test_the_installed_wheel_works_away_from_the_checkout(wheel, env):
    def printed_by(program, *arguments):
        return run(env / "bin" / program, *arguments)

    version = wheel.name.split("-")[1]
    assert printed_by("lastbit", "--version") == f"lastbit {version}\n"
    report = printed_by("lastbit", "check", "cast", "--cases", "20")
    assert "PASS cast on emu:" in report
    assert "Not run: cuda" in report
    code = """if True:
        import lastbit
        print(lastbit.__file__, lastbit.__version__)
        print(lastbit.check("cast", lambda x: lastbit.run("cast", x, backend="emu"), cases=20))
        lastbit.fuzz("cast", lambda x: x, to="f32", cases=5)
        assert lastbit.ptx.Module(".version 8.0 .target sm_90 .address_size 64").names == []
    """
    assert re.match(rf".*/env/lib/.* {version}\nPASS cast", printed_by("python", "-c", code))
    assert "PASS: 5 cases" in printed_by("lastbit", "merge")
    Path("test_nothing.py").write_text("def test_nothing(): pass")
    assert re.search(f"plugins: .*lastbit-{version}", printed_by("python", "-m", "pytest", "test_nothing.py"))
    assert {"py.typed", "_core.pyi"} <= {path.name for path in env.glob("lib/*/site-packages/lastbit/*")}


def test_the_wheel_builds_and_checks_a_cuda_plugin(env):
    copy_example("cuda_plugin")
    package = run(env / "bin/python", "-m", "lastbit", "--cmake-dir").strip()
    assert Path(package).is_relative_to(env)
    run("cmake", "-GNinja", "-B", "build", f"-Dlastbit_DIR={package}", "-DLASTBIT_PLUGIN_GPU=OFF")

    def check(status):
        run("cmake", "--build", "build", "--target", "quantize_emu")
        options = ["preset=ocp", "dtype=bf16", "--cases", "30", "--plugin", "build/quantize.emu.so"]
        return run(env / "bin/lastbit", "check", "mx_quantize", *options, status=status)

    assert re.search(r"read outside x: thread \d+ at quantize.cu:\d+", check(status=1))
    load = "__bfloat162float(args.x[row * args.x_stride + col])"
    replace_in("quantize.cu", load, f"col < args.cols ? {load} : 0")
    assert "PASS mx_quantize" in check(status=0)


def test_the_wheels_headers_build_a_plugin_in_c(env):
    headers = run(env / "bin/lastbit", "--include-dir").strip()
    run("cc", "-shared", "-fPIC", f"-I{headers}", ROOT / "examples/bf16_plugin.c", "-o", "bf16.so")
    options = ["dtype=f32", "to=bf16", "--cases", "20", "--plugin", "./bf16.so"]
    assert "PASS cast" in run(env / "bin/lastbit", "check", "cast", *options)


def test_a_source_install_names_the_packages_that_it_lacks(tmp_path):
    hidden = [f"CMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "Boost")]
    printed = pip_wheel(tmp_path / "build", tmp_path, *hidden, "LASTBIT_CUDA=OFF", status=1)
    assert "apt-get install libboost-context-dev libfmt-dev\n" in printed
