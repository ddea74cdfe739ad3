"""What the HIP compiler made of the kernels. CMakeLists.txt, beside this file, sets the environment."""

import functools
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

BACKEND = Path(os.environ["BACKEND"])
PORTABLE_CONVERSIONS = Path(os.environ["PORTABLE_CONVERSIONS"])
FP8_INSTRUCTIONS = {
    "gfx942": {"v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32", "v_cvt_pk_f32_fp8", "v_cvt_pk_f32_bf8"},
    "gfx950": {
        "v_cvt_scalef32_pk_fp8_f32",
        "v_cvt_scalef32_pk_bf8_f32",
        "v_cvt_pk_f32_fp8",
        "v_cvt_pk_f32_bf8",
    },
}

pytestmark = pytest.mark.parametrize("architecture", os.environ["ARCHITECTURES"].split(","))


def code_objects(library: Path, architecture: str) -> list[bytes]:
    """Each source leaves a bundle: a magic string, a count, then an offset, size and name for each target."""
    data = library.read_bytes()
    found = []
    for bundle in re.finditer(b"__CLANG_OFFLOAD_BUNDLE__(?!hip|host)", data):
        at = bundle.end() + 8
        for _ in range(*struct.unpack_from("<Q", data, bundle.end())):
            offset, size, name_size = struct.unpack_from("<QQQ", data, at)
            at += 24 + name_size
            if data[at - name_size : at].endswith(architecture.encode()):
                found.append(data[bundle.start() + offset :][:size])
    assert found, f"{library} has no code for {architecture}"
    return found


def read_with(tool: str, option: str, library: Path, architecture: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for index, code in enumerate(code_objects(library, architecture)):
            files.append(Path(folder, f"{index}.elf"))
            files[-1].write_bytes(code)
        return subprocess.check_output([Path(os.environ["LLVM_TOOLS"], tool), option, *files], text=True)


@functools.cache
def instructions(library: Path, architecture: str) -> set[str]:
    listing = read_with("llvm-objdump", "--disassemble", library, architecture)
    names = set(re.findall(r"^\t(\w+?)(?:_e32|_e64|_sdwa|_dpp)?\s", listing, re.MULTILINE))
    assert "s_endpgm" in names
    return names


def fp8_instructions(library: Path, architecture: str) -> set[str]:
    return {name for name in instructions(library, architecture) if re.search("_(fp8|bf8)", name)}


def test_the_backend_converts_fp8_with_the_instructions_of_its_gpu(architecture: str) -> None:
    wanted = set() if os.environ["IS_PORTABLE"] == "1" else FP8_INSTRUCTIONS.get(architecture, set())
    assert fp8_instructions(BACKEND, architecture) == wanted


def test_a_portable_build_needs_no_fp8_instruction(architecture: str) -> None:
    assert fp8_instructions(PORTABLE_CONVERSIONS, architecture) == set()


@pytest.mark.parametrize("library", [BACKEND, PORTABLE_CONVERSIONS], ids=["backend", "portable"])
def test_16_bit_conversions_are_instructions_that_round_alone(library: Path, architecture: str) -> None:
    names = instructions(library, architecture)
    assert "v_cvt_f32_f16" in names
    assert names & {"v_cvt_f16_f32", "v_cvt_pk_f16_f32"}
    assert ("v_cvt_pk_bf16_f32" in names) == (architecture == "gfx950")
    # These round a product straight to f16, or round towards zero.
    assert not names & {"v_fma_mixlo_f16", "v_fma_mixhi_f16", "v_cvt_pkrtz_f16_f32"}


def kernels_with(field: str, architecture: str) -> dict[str, int]:
    """The kernels, by mangled name, in whose metadata that count is not 0."""
    notes = read_with("llvm-readelf", "--notes", BACKEND, architecture)
    entries = re.split(r"^  - (?=\.)", notes, flags=re.MULTILINE)[1:]
    kernels = [dict(re.findall(r"^ {4}\.(\w+): +(\S+)$", entry, re.MULTILINE)) for entry in entries]
    assert any("lb3ops" in kernel["name"] for kernel in kernels)
    return {kernel["name"]: int(kernel[field]) for kernel in kernels if kernel[field] != "0"}


def test_no_kernel_uses_scratch_memory_or_spills_a_vector_register(architecture: str) -> None:
    assert kernels_with("private_segment_fixed_size", architecture) == {}
    assert kernels_with("vgpr_spill_count", architecture) == {}


def test_no_kernel_spills_a_scalar_register(architecture: str) -> None:
    assert kernels_with("sgpr_spill_count", architecture) == {}
