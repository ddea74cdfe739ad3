"""Rules about the tree itself. The first keeps a shared mistake from passing every test."""

import re

import pytest
from conftest import ROOT
from manual import PAGES, links_of, prose_of

# What each folder may include, beside itself. docs/internals/architecture.md gives the order.
BELOW_IDENTIFY = "base model draw judge files shrink report"
HARNESS_LAYERS = {
    "base": "",
    "model": "base",
    "draw": "base model",
    "user_op": "base model draw",
    "worker": "base model",
    "judge": "base model worker",
    "files": "base model judge",
    "shrink": "base model draw judge",
    "report": "base model worker judge",
    "identify": BELOW_IDENTIFY,
    "campaign": f"{BELOW_IDENTIFY} worker identify",
    "dump": f"{BELOW_IDENTIFY} identify campaign",
}
KERNEL_LAYERS = {
    "common": "",
    **dict.fromkeys(["rows", "cast", "dequantize", "pack_scales", "transpose", "plugin"], "common"),
    **dict.fromkeys(["softmax", "quantize"], "common rows"),
    **dict.fromkeys(["dynamic", "glu", "mx", "norm", "nvfp4"], "common rows quantize"),
}


def sources(*folders):
    files = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".h", ".cpp", ".cu"}
    ]
    assert files
    return files


def included_folders(*folders):
    includes = (re.findall(r'#include "(\w+)/', path.read_text()) for path in sources(*folders))
    return {folder for found in includes for folder in found}


def test_kernels_and_reference_share_no_code():
    assert included_folders("reference") == {"reference"}
    assert included_folders("kernels", "include") == {"kernels", "lastbit", "emulator"}
    assert included_folders("emulator") <= {"emulator", "lastbit"}


@pytest.mark.parametrize(("top", "layers"), [("harness", HARNESS_LAYERS), ("kernels", KERNEL_LAYERS)])
def test_a_folder_uses_only_those_below_it(top, layers):
    assert {path.parent.relative_to(ROOT / top).parts[:1] for path in sources(top)} == {
        (name,) for name in layers
    }
    for folder, below in layers.items():
        for path in sources(f"{top}/{folder}"):
            assert set(re.findall(rf'#include "{top}/(\w+)/', path.read_text())) <= {
                folder,
                *below.split(),
            }, path


def test_descriptions_of_ops_need_no_kernel_at_hand():
    for path in sources("properties"):
        if "laws" not in path.parts:
            assert set(re.findall(r'#include "harness/(\w+)/', path.read_text())) <= {
                "base",
                "model",
                "draw",
            }, path


def test_the_harness_knows_no_op(lastbit):
    ops = re.findall(r"^(\w+): ", lastbit("ops").stdout, re.MULTILINE)
    assert "mx_quantize" in ops
    for path in sources("harness"):
        text = path.read_text()
        assert not re.findall(r"\b(?:{})\b".format("|".join(ops)), text), path
        assert set(re.findall(r'#include "(?:reference|properties|kernels)/(.*)"', text)) <= {"format.h"}, (
            path
        )


def test_kernels_h_includes_every_launcher():
    umbrella = (ROOT / "include/lastbit/kernels.h").read_text()
    headers = {path.name for path in (ROOT / "include/lastbit/kernels").iterdir()} - {"common.h"}
    assert set(re.findall(r'#include "lastbit/kernels/(.*)"', umbrella)) == headers


def headings(page):
    return [heading.replace("`", "") for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)]


def broken_links(page):
    def works(path, anchor):
        target = page.parent / path if path else page
        if not (anchor and target.exists()):
            return target.exists()
        return anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings(target)]

    return [link for link in links_of(page) if not works(*link)]


def test_links_in_the_manual_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        assert broken_links(page) == [], page


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `run` call\n[a](#the-run-call) [b](page.md#run) [c](gone.md) [d](page.md)\n")
    assert broken_links(page) == [("page.md", "run"), ("gone.md", "")]


def test_pages_that_the_source_names_exist():
    """So do the headings that it quotes after them. The files of an earlier release keep their old paths."""
    folders = "bench cli cmake corpus emulator examples fuzz harness include kernels properties python"
    files = [ROOT / name for name in ("dev", "CMakeLists.txt", "pyproject.toml")]
    for folder in f"{folders} reference tests tools .ci .github".split():
        files += [path for path in (ROOT / folder).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    named = [
        (path, *found)
        for path in files
        if not path.is_relative_to(ROOT / "tests/released")
        for found in re.findall(
            r'(?<![\w/])(docs/[\w/-]+(?:\.md)?)(?:, "([^"]+)")?', path.read_text(errors="replace")
        )
    ]
    assert len(named) > 50
    for path, page, heading in named:
        assert (ROOT / page).exists(), f"{path} names {page}"
        assert not heading or heading in headings(ROOT / page), f"{path} names {page}, {heading}"


def test_every_page_is_two_clicks_from_the_readme():
    def linked(page):
        return {(page.parent / path).resolve() for path, _ in links_of(page) if path.endswith(".md")}

    first = linked(ROOT / "README.md")
    assert set(PAGES) - first.union(*map(linked, first)) <= {ROOT / "README.md"}


def test_the_worked_example_names_real_files():
    page = (ROOT / "docs/internals/adding-an-op.md").read_text()
    paths = re.findall(r"`(\w+/[\w./]*)`", page)
    assert len(paths) > 10 and [path for path in paths if not (ROOT / path).exists()] == []


def test_every_kernel_first_awaits_the_kernels_before_it():
    """One that does not races with them on a GPU from sm_90, and passes everywhere else.

    Only gather_early() may come before, since it touches no global memory. G is Groups, which awaits.
    """
    firsts = [
        (path.name, first)
        for pattern in ("*.cu", "*.h")
        for path in (ROOT / "kernels").glob(f"*/{pattern}")
        if path.parent.name != "plugin"
        for first in re.findall(
            r"__global__[^{]*\{\s*(?:.*(?:gather_early|using ).*\s*)?([^;]*;)", path.read_text()
        )
    ]
    assert len(firsts) > 20
    awaits = ("await_earlier_kernels();", "const G groups(source, plan);", "G(source, plan).")
    assert [found for found in firsts if not found[1].startswith(awaits)] == []
    assert re.search(
        r"await_earlier_kernels\(\);\s*fetched_ =", (ROOT / "kernels/quantize/groups.h").read_text()
    )
