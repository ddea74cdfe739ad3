"""An installed lastbit serves a project outside the checkout: the CUDA example, a HIP plugin, the kernels."""

import re
import shutil
import subprocess

import pytest
from conftest import BUILD, ROOT, read_json

CHECK = ["check", "mx_quantize", "preset=ocp", "dtype=bf16"]


def run(*command, status=0, cwd=None):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


class Consumer:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "moved prefix"
        self.example = shutil.copytree(ROOT / "examples/cuda_plugin", folder / "example")
        self.build = folder / "build"
        run("cmake", "--install", BUILD, "--prefix", folder / "prefix")
        (folder / "prefix").rename(self.prefix)
        source = shutil.copytree(ROOT / "tests/consumer", folder / "consumer")
        hidden = ("Boost", "fmt", "nlohmann_json", "CLI11")
        run(
            *("cmake", "-GNinja", "-S", source, "-B", self.build, f"-DEXAMPLE={self.example}"),
            f"-DCMAKE_PREFIX_PATH={self.prefix}",
            *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in hidden),
        )
        run("cmake", "--build", self.build, "-j2")

    def lastbit(self, *arguments, plugin, status=0):
        program = self.prefix / "bin/lastbit"
        return run(program, *arguments, "--plugin", self.build / plugin, status=status, cwd=self.folder)


@pytest.fixture(scope="module")
def consumer(tmp_path_factory):
    return Consumer(tmp_path_factory.mktemp("user"))


def test_the_program_runs_from_its_prefix(consumer):
    assert "PASS" in run(consumer.prefix / "bin/lastbit", "check", "cast", "--cases", 20, cwd=consumer.folder)


def test_the_package_names_nothing_in_the_checkout(consumer):
    files = list(consumer.prefix.rglob("*.cmake"))
    assert files
    assert not [path for path in files if str(ROOT) in path.read_text() or str(BUILD) in path.read_text()]


def test_the_kernels_are_usable_alone(consumer):
    assert run(consumer.build / "kernels_on_emulator") == "adbecf\n"
    assert (consumer.build / "kernels_on_cuda").exists() == (BUILD / "lib/lastbit/cuda.so").exists()


def test_a_hip_kernel_runs_at_both_widths(consumer):
    report = consumer.lastbit(
        "check", "transpose", "rows=4..40", "cols=0..70", "--cases", 100, plugin="tiles.emu.so"
    )
    assert re.findall(r"PASS transpose on (\w+)", report) == ["emu", "emu64"]
    assert not re.search(r"\b0% of cases span", report)


def test_a_race_is_reported_with_its_lines(consumer):
    report = consumer.lastbit(
        "check", "transpose", "rows=3", "cols=2", "--cases", 5, plugin="tiles.emu.so", status=1
    )
    assert re.search(r"race on shared memory: thread \(\d, \d, 0\) at tiles.hip:\d+ \w+ element", report)
    assert "of the kernel transpose_tiles" in report


def test_a_plugins_mistakes_are_named(consumer):
    few = ["check", "transpose", "--cases", 5]
    assert "asks for 'why', and the call has x y" in consumer.lastbit(
        *few, "cols=77", plugin="tiles.emu.so", status=1
    )
    assert "x is bf16, and the plugin takes elements of 4 bytes" in consumer.lastbit(
        *few, "dtype=bf16", plugin="tiles.emu.so", status=2
    )


def test_the_planted_bug_is_caught_and_shrunk_and_passes_once_fixed(consumer):
    gtest = [consumer.build / "example/quantize_test", "--gtest_filter=*Emulator"]
    report = run(*gtest, status=1, cwd=consumer.folder)
    assert re.search(r"read outside x: thread 1 at quantize.cu:\d+ reads 2 bytes", report)
    consumer.lastbit(
        *CHECK, "--cases", 50, "--json", "report.json", plugin="example/quantize.emu.so", status=1
    )
    findings = read_json(consumer.folder / "report.json")["findings"]
    assert "rows=1 cols=1 " in str(findings)

    if (BUILD / "tests/plugins/on_ptx.ptx.so").exists():
        report = consumer.lastbit(*CHECK, "--cases", 50, plugin="example/quantize.ptx.so", status=1)
        assert re.search(r"read outside x: thread \d+ at quantize.cu:\d+ reads 2 bytes", report)

    if (BUILD / "lib/lastbit/sanitized.so").exists():
        fuzz = ["fuzz", *CHECK[1:], "--cases", 30, "--seed", 0, "--corpus", "corpus", "--jobs", 1]
        report = consumer.lastbit(*fuzz, plugin="example/quantize.emu.so", status=1)
        assert "use-after-poison in quantize.cu" in report

    kernel = consumer.example / "quantize.cu"
    load = "__bfloat162float(args.x[row * args.x_stride + col])"
    kernel.write_text(kernel.read_text().replace(load, f"col < args.cols ? {load} : 0"))
    run("cmake", "--build", consumer.build, "-j2")
    report = run(gtest[0], cwd=consumer.folder)
    assert "[       OK ] Quantize.OnTheEmulator" in report
    assert re.search(r"\[ +(OK|SKIPPED) \] Quantize.OnTheGpu", report)
