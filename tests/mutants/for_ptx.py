"""Builds a mutant with nvcc, as a plugin for the PTX executor. The build must have the ptx backend."""

import shutil
import subprocess
from pathlib import Path

from mutate import Mutant, main
from overlay import ROOT, sources_of


def is_for_nvidia(mutant: Mutant) -> bool:
    """Some are faults only with 64 lanes, some edit a kernel for the host, and nvcc has no _Float16."""
    if any("_Float16" in new for _, new in mutant.replacements):
        return False
    return "emu64" not in mutant.options and mutant.file.startswith(("kernels/", "include/"))


def build_for_ptx(build: Path, mutant: Mutant, folder: Path) -> Path:
    tree, plugin = folder / "tree", folder / "mutant.ptx.so"
    for name in ("include", "kernels"):
        shutil.copytree(ROOT / name, tree / name)
    main(mutant.path, ROOT, tree)
    nvcc = ["nvcc", "-std=c++20", "-w", "--fmad=false", "-lineinfo", "-arch=compute_90a", "-code=compute_90a"]
    nvcc += ["-Xcompiler=-fPIC,-fvisibility=hidden", f"-I{tree}", f"-I{tree}/include", *mutant.nvcc_options]
    subprocess.run(
        [*nvcc, "-c", *(tree / source for source in sorted(sources_of(mutant)))], cwd=folder, check=True
    )
    # Its own objects come first, so the archive gives only the other ops.
    libraries, device = build.resolve() / "lib", build.resolve() / "lib/lastbit"
    link = [
        "c++",
        "-shared",
        "-o",
        plugin,
        *folder.glob("*.o"),
        "-Wl,--undefined=lb_subjects",
        "-Wl,--start-group",
    ]
    link += [libraries / "liblastbit_ptx_parts.a", libraries / "liblastbit_kernels_cuda.a", "-Wl,--end-group"]
    subprocess.run(
        [*map(str, link), f"-L{device}", f"-Wl,-rpath,{device}", "-llastbit_ptx_device"], check=True
    )
    return plugin
