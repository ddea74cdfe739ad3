"""Runs clang-tidy on the sources named on standard input: tidy.py CLANG_TIDY BUILD_FOLDER JOBS.

Kernel sources are read as the emulator compiles them, so no GPU toolkit is needed. A source whose
preprocessed text passed before is not read again.
"""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EMULATOR = ROOT / "emulator/source"
sys.path.insert(0, str(EMULATOR))

from scanning import rewrite  # noqa: E402
from syntax import launch_edits  # noqa: E402

# They call the GPU runtime, which the emulator lacks, so they need the CUDA toolkit's headers.
GPU_ONLY = {ROOT / "kernels/plugin/gpu.cu", ROOT / "tests/plugins/on_gpu.cu"}
# Its project is not part of ours, and there lastbit_add_plugin defines these.
PLUGIN_TEST = ROOT / "examples/cuda_plugin/quantize_test.cpp"
PLUGIN_TEST_PATHS = ("PROGRAM", "EMU_PLUGIN_quantize", "GPU_PLUGIN_quantize")
NVCC = shutil.which("nvcc")


class Tidy:
    def __init__(self, program: str, build: Path, sources: list[Path]) -> None:
        self.program = program
        self.work = build / "tidy"
        self.work.mkdir(exist_ok=True)
        entries = json.loads((build / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}
        self.overlay = self.write_overlay(sorted({*sources, ROOT / "kernels/common/launch.h"}))

    def write_overlay(self, sources: list[Path]) -> Path:
        """Shows clang-tidy each file that has a <<<...>>> as the emulator rewrites it."""
        files = []
        for path in sources:
            if "<<<" in (text := path.read_text()) and path.parent != EMULATOR:
                copy = self.work / "_".join(path.relative_to(ROOT).parts)
                copy.write_text(rewrite(text, [launch_edits]))
                files.append({"type": "file", "name": str(path), "external-contents": str(copy)})
        overlay = self.work / "overlay.json"
        overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": files}))
        return overlay

    def flags(self, source: Path) -> list[str]:
        flags = [f"-I{ROOT}", f"-I{ROOT}/include"]
        if source.suffix == ".c":
            return [*flags, "-DLB_MUTANT=0"]  # For tests/mutants/select.c.
        flags.append("-std=c++20")
        if source in GPU_ONLY and NVCC:
            toolkit = Path(NVCC).resolve().parents[1] / "include"
            return [*flags, "-xc++", "-isystem", str(toolkit), "-include", f"{ROOT}/tools/cuda_as_host.h"]
        if source.suffix == ".cu":
            return [*flags, "-xc++", f"-I{EMULATOR}/include", "-include", f"{EMULATOR}/cuda.h"]
        if source == PLUGIN_TEST:
            return [*flags, *(f'-DLASTBIT_{name}=""' for name in PLUGIN_TEST_PATHS)]
        # What this build leaves out, as for want of CUDA, makes do with the emulator's headers.
        command = self.commands.get(source, ["-DFMT_HEADER_ONLY", f"-I{EMULATOR}/include"])
        for previous, flag in zip(["", *command], command, strict=False):
            if flag.startswith(("-D", "-I")) or "-isystem" in (flag, previous):
                flags.append(flag)
        return flags

    def passes(self, source: Path) -> bool:
        flags = self.flags(source)
        text = subprocess.run(["cc", "-E", "-C", *flags, source], capture_output=True, check=False).stdout
        digest = hashlib.sha256(text + (ROOT / ".clang-tidy").read_bytes() + self.program.encode())
        stamp = self.work / digest.hexdigest()
        if text and stamp.exists():
            return True
        command = [self.program, "--quiet", f"--vfsoverlay={self.overlay}", str(source), "--", "-w", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, file=sys.stderr)
            return False
        stamp.touch()
        return True


def main(program: str, build: str, jobs: str) -> int:
    sources = [Path(line.strip()).resolve() for line in sys.stdin]
    tidy = Tidy(program, Path(build), sources)
    units = [path for path in sources if path.suffix != ".h" and (path not in GPU_ONLY or NVCC)]
    with ThreadPoolExecutor(int(jobs)) as pool:
        failures = list(pool.map(tidy.passes, units)).count(False)
    print(f"clang-tidy: {len(units)} sources, {failures} with warnings")
    return 1 if failures or not units else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
