"""The commands and snippets of the manual and of --help, run as a reader would run them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, LASTBIT, ROOT
from manual import PAGES, all_blocks, blocks_of, missing_line
from safetensors.numpy import save_file

BLOCKS = all_blocks()
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
NEEDS_GPU = r"bench needs a backend that runs on a GPU|backend (cuda|hip) cannot run"

# What a snippet may take for granted. It goes inside the function.
FRAMES = {
    "c": (
        ["cc", "-std=c11", "-xc"],
        "#include <stdio.h>\n#include <stdint.h>\n",
        "void snippet(int64_t rows, int64_t cols, void* x, void* q, void* scales, void* stream)",
    ),
    "cpp": (
        ["c++", "-std=c++20", "-xc++", f"-I{ROOT}", f"-I{ROOT}/emulator/source/include"],
        "#include <cuda_runtime.h>\n#include <lastbit/device/attention.h>\nusing namespace lb::attention;\n"
        "constexpr int kOutputCols = 8, kTileKeys = 32;\n",
        "__global__ void snippet(float scale, float keep, int lane, int batch, int warp_query,"
        " int last_query, Visibility visible, lb::Flash2Dropout dropout)",
    ),
}


# Offers another library's kernels as a user's plugin would: with no flags, so they get a user's defaults.
USERS_PLUGIN = """
#include <dlfcn.h>
#include <lastbit/plugin.h>

const lb_subject* lb_subjects(size_t index) {
  static lb_subject subject;
  const lb_subject* (*subjects)(size_t) = dlsym(dlopen(LIBRARY, RTLD_NOW), "lb_subjects");
  subject = *subjects(0);
  subject.flags = 0;
  return index == 0 ? &subject : NULL;
}
"""


def build_users_plugin(path, library):
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", f'-DLIBRARY="{library}"', "-xc", "-", "-ldl"]
    subprocess.run([*command, "-o", path], input=USERS_PLUGIN, text=True, check=True)


def skip_without_the_package():
    if not (BUILD / "python/lastbit").exists():
        pytest.skip("the Python package is not built")


def each(blocks):
    return pytest.mark.parametrize("block", list(blocks), ids=str)


def running(*languages):
    return (block for block in BLOCKS if block.runs and block.language in languages)


def run(command, **environment):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, env=os.environ | environment
    )


def shortened(words):
    """The same call of lastbit, with little work."""
    for option in {"--cases", "--time"} & set(words):
        float(words.pop(words.index(option) + 1))
        words.remove(option)
    if words[0] == "sweep":
        words = [word for word in words if not word.startswith("dtype=")] + ["dtype=bf16"]
    if words[0] in ("check", "fuzz") and "--input" not in words:
        words += ["--cases", "3", "--jobs", "1"]
    return words + ["--seed", "0"] * (words[0] == "fuzz" and "--seed" not in words)


def run_line(line):
    """With no GPU, so that a command which needs one goes as far as asking for it, on every machine."""
    program, *words = shlex.split(line, comments=True)
    if Path(program).name == "lastbit":
        return run([LASTBIT, *shortened(words)], **NO_GPU)
    return run(["bash", "-c", line], **NO_GPU)


def assert_works(line):
    result = run_line(line)
    lacks_gpu = result.returncode == 2 and re.search(NEEDS_GPU, result.stderr)
    assert result.returncode == 0 or lacks_gpu, f"{line}\n{result.stdout}{result.stderr}"


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """A built checkout, with the files and kernels that the manual imagines."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "build").symlink_to(BUILD)
    (folder / "include").symlink_to(ROOT / "include")
    shutil.copytree(ROOT / "examples", folder / "examples")  # The tutorial edits one.
    for name in ("libmine.so", "mine.emu.so"):
        build_users_plugin(folder / name, BUILD / "lib/lastbit/emu.so")
    build_users_plugin(folder / "mine.so", BUILD / "mutants/mx_quantize/scale_one_too_high.so")
    shutil.copytree(ROOT / "corpus/cast", folder / "corpus")
    shutil.copy(min(folder.glob("corpus/*.json")), folder / "big.json")

    x = np.random.default_rng(0).standard_normal((3, 128), np.float32)
    for name, array in {"x": x, "activations": x, "y": x.astype(ml_dtypes.float8_e4m3fn)}.items():
        np.save(folder / name, array)
    save_file({"wte.weight": x}, folder / "model.safetensors")
    ones = {"x": np.ones((1, 32), np.float32), "q_rows": np.full((1, 32), 0x78, np.uint8)}
    save_file(ones | {"scales_rows": np.uint8([[0x77]])}, folder / "dump.safetensors")
    for shard in (1, 2):
        fuzz = ["fuzz", "cast", "--backend", "ref", "--cases", "3", "--shard", f"{shard}/2"]
        assert run([LASTBIT, *fuzz, "--corpus", folder / f"shard-{shard}"]).returncode == 0
    return folder


@pytest.fixture
def reader(readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader", symlinks=True))


def test_every_block_is_tested_or_says_why_not():
    assert not [str(block) for block in BLOCKS if not block.is_accounted_for]
    fences = sum(len(re.findall(r"^[ >]*(?:```|~~~)", page.read_text(), re.MULTILINE)) for page in PAGES)
    assert fences == 2 * len(BLOCKS)


@pytest.mark.parametrize(
    "head", ["", "text", "bash", "sh untested", "sh untested: no", "c except cc: a reason"]
)
def test_a_block_with_no_test_and_no_reason_is_noticed(head):
    (block,) = blocks_of("page", f"Try it:\n\n```{head}\nlastbit ops\n```\n")
    assert not block.is_accounted_for


@pytest.mark.parametrize("line", ["lastbit check cast --case 5", "lastbit bench cast row=1", "false"])
def test_a_stale_command_is_noticed(reader, line):
    with pytest.raises(AssertionError):
        assert_works(line)


@pytest.mark.parametrize("plugin", ["libmine.so", "mine.emu.so"])
def test_the_readers_kernel_gets_a_users_defaults(reader, plugin):
    assert_works(f"lastbit check nvfp4_quantize --plugin {plugin} --json report.json")
    (only_run,) = json.loads(Path("report.json").read_text())["runs"]
    assert only_run["ranges"], "math=fast has ranges, and is the default only for a user's kernel"
    assert len(only_run["variants_run"]) == 1, "dtype was drawn"


@each(running("sh"))
def test_commands(reader, block):
    assert block.commands()
    for line in block.commands():
        assert_works(line)


@each(block for block in BLOCKS if block.marked("printed"))
def test_sample_output(reader, block):
    command = block.marked("printed")
    if "pytest" in command:
        skip_without_the_package()
    result = run(
        ["bash", "-c", command.replace("pytest", f"{shlex.quote(sys.executable)} -m pytest")],
        PATH=f"{LASTBIT.parent}:{os.environ['PATH']}",
        PYTHONPATH=str(BUILD / "python"),
    )
    assert missing_line(block, result.stdout, counts_vary=True) is None, result.stdout + result.stderr


@each(block for block in BLOCKS if block.marked("from"))
def test_excerpts(block):
    assert missing_line(block, (ROOT / block.marked("from")).read_text()) is None


@each(running("c", "cpp"))
def test_snippets_compile(tmp_path, block):
    compiler, prelude, head = FRAMES[block.language]
    includes = "".join(re.findall(r"^#include .*\n", block.text, re.MULTILINE))
    source = tmp_path / "snippet"
    source.write_text(f"{prelude}{includes}{head} {{\n{block.text.replace(includes, '')}}}\n")
    result = run([*compiler, "-fsyntax-only", "-Werror", f"-I{ROOT}/include", source])
    assert result.returncode == 0, result.stderr


@each(running("json"))
def test_json_is_a_case_or_some_keys_of_one(lastbit, block):
    schema = json.loads((ROOT / "corpus/case.schema.json").read_text())
    if block.text.startswith("{"):
        Path("case.json").write_text(block.text)
        lastbit("replay", "case.json", "--backend", "emu")
    else:
        jsonschema.validate(json.loads(f"{{{block.text}}}"), schema | {"required": []})


@pytest.mark.parametrize("page", sorted({block.page for block in running("python")}))
def test_python_passes_as_a_test_file(tmp_path, monkeypatch, page):
    skip_without_the_package()
    monkeypatch.chdir(tmp_path)
    code = "\n".join(block.text for block in running("python") if block.page == page)
    Path("test_snippets.py").write_text(code)
    result = run([sys.executable, "-m", "pytest", "-q"], PYTHONPATH=str(BUILD / "python"))
    assert result.returncode == 0, result.stdout
    assert f"{code.count('def test_')} passed" in result.stdout


def commands():
    listing = run([LASTBIT, "--help"]).stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_each_command_has_an_example_that_works(reader):
    overview = run([LASTBIT, "--help"]).stdout
    assert {"check", "fuzz", "ops"} < set(commands())
    for command in commands():
        (example,) = re.findall(
            rf"lastbit {command} .*", run([LASTBIT, command, "--help"]).stdout.split("Example:")[1]
        )
        assert example in overview
        assert_works(example)


def test_the_manual_has_every_command_and_option():
    manual = "".join(page.read_text() for page in PAGES)
    for command in commands():
        assert f"lastbit {command} " in (ROOT / "docs/reference/cli.md").read_text()
        options = set(re.findall(r"--[a-z-]+", run([LASTBIT, command, "--help"]).stdout))
        assert not options - set(re.findall(r"--[a-z-]+", manual))


def test_the_manual_is_short():
    generated = re.compile(r"<!-- bench.report -->.*<!-- end -->", re.DOTALL)
    words = {str(page.relative_to(ROOT)): len(generated.sub("", page.read_text()).split()) for page in PAGES}
    assert sum(words.values()) <= 28_500, words


def test_the_version_is_the_projects(lastbit):
    version = re.search(r"project\(lastbit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert lastbit("--version").stdout == f"lastbit {version}\n"
