"""Runs clang-tidy on the sources named on standard input: tidy.py CLANG_TIDY BUILD_FOLDER JOBS.

Host code is read with the build's own flags, so the build must have LASTBIT_UNITY off. Kernel sources are
read as the emulator compiles them, so no GPU toolkit is needed.
"""

import json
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
GPU_ONLY = {
    ROOT / "kernels/plugin/gpu.cu",
    ROOT / "tests/plugins/on_gpu.cu",
    ROOT / "tests/plugins/green_context.cu",
    ROOT / "tests/executor/record_tensor_boxes.cu",
    *ROOT.glob("emulator/ptx/runtime/cuda/*.cpp"),
}
# They include CUB, which only a compiler for the GPU can read.
UNREAD = {ROOT / "tests/foreign/cub.cu", ROOT / "tests/plugins/on_ptx.cu"}
# Paths that CMake defines for tests which a build with no GPU leaves out, or which are projects of their own.
PATHS = ["EMU_BACKEND", "HIP_BACKEND", "LASTBIT_PROGRAM"]
PATHS += ["LASTBIT_EMU_PLUGIN_quantize", "LASTBIT_GPU_PLUGIN_quantize"]
GCC_ONLY = ["-fvect-cost-model=dynamic", "-fno-tree-loop-distribute-patterns"]
NVCC = shutil.which("nvcc")


class Tidy:
    def __init__(self, program: str, build: Path, sources: list[Path]) -> None:
        self.program = program
        self.build = build
        self.work = build / "tidy"
        self.work.mkdir(exist_ok=True)
        entries = json.loads((build / "compile_commands.json").read_text())
        self.built = {Path(entry["file"]).resolve() for entry in entries if not entry["file"].endswith(".cu")}
        headers = (path for name in ("examples", "kernels", "tests") for path in (ROOT / name).rglob("*.h"))
        self.overlay = self.write_overlay(sorted({*sources, *headers}))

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
        """For a source that the build does not compile as it stands."""
        flags = [f"-I{ROOT}", f"-I{ROOT}/include"]
        if source.suffix == ".c":
            return [*flags, "-DLB_MUTANT=0"]  # For tests/mutants/select.c.
        flags.append("-std=c++20")
        if source in GPU_ONLY and NVCC:
            toolkit = Path(NVCC).resolve().parents[1] / "include"
            as_host = ["-include", f"{ROOT}/tools/cuda_as_host.h"] if source.suffix == ".cu" else []
            return [*flags, "-xc++", "-isystem", str(toolkit), *as_host]
        if source.suffix == ".cu":
            return [*flags, "-xc++", f"-I{EMULATOR}/include", "-include", f"{EMULATOR}/cuda.h"]
        return [*flags, f"-I{EMULATOR}/include", *(f'-D{name}=""' for name in PATHS)]

    def passes(self, source: Path) -> bool:
        command = [self.program, "--quiet", f"--vfsoverlay={self.overlay}", "--extra-arg=-w", str(source)]
        # A source is read once for each way in which it is built, and PyPI's clang-tidy has no ASan header.
        command.append("--extra-arg=-fno-sanitize=all")
        command += [f"--removed-arg={option}" for option in GCC_ONLY]
        command += ["-p", str(self.build)] if source in self.built else ["--", *self.flags(source)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, file=sys.stderr)
        return result.returncode == 0


def main(program: str, build: str, jobs: str) -> int:
    sources = sorted({Path(line.strip()).resolve() for line in sys.stdin} - UNREAD)
    tidy = Tidy(program, Path(build).resolve(), sources)
    units = [path for path in sources if path.suffix != ".h" and (path not in GPU_ONLY or NVCC)]
    with ThreadPoolExecutor(int(jobs)) as pool:
        failures = list(pool.map(tidy.passes, units)).count(False)
    print(f"clang-tidy: {len(units)} sources, {failures} with warnings")
    return 1 if failures or not units else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
