"""The programs, plugins and files of release 0.1.0 still work."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
STORED = HERE / "stored"
BUILD = Path(os.environ.get("LASTBIT_BUILD", ROOT / "build")).resolve()
ENVIRONMENT = os.environ | {
    "PATH": f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": str(BUILD / "python"),
    "RELEASED_EMU": str(BUILD / "lib/lastbit/emu.so"),
}
OPS = sorted(path.name.split("-")[0] for path in STORED.glob("findings/*.json"))


def run(folder, *command, status=0):
    result = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=600, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def read(path):
    return json.loads(path.read_text())


def each_stored(*patterns):
    names = [str(path.relative_to(STORED)) for pattern in patterns for path in STORED.glob(pattern)]
    assert names
    return pytest.mark.parametrize("name", sorted(names))


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    run(folder, "cc", "-shared", "-fPIC", HERE / "plugin.c", "-o", "mine.so", "-ldl")
    return folder / "mine.so"


@pytest.fixture
def old(plugin, tmp_path):
    """A folder as the release left it."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copy(plugin, tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def today(plugin, tmp_path_factory):
    """A folder in which the same commands have just run, each with the status that it had."""
    folder = tmp_path_factory.mktemp("today")
    shutil.copy(plugin, folder)
    run(folder, "bash", HERE / "commands.sh")
    return folder


def report_of(folder, subject, *arguments, status=0):
    options = ["--plugin", "./mine.so", "--backend", subject, "--json", "report.json"]
    run(folder, "lastbit", *arguments, *options, status=status)
    return read(folder / "report.json")


def verdicts(report):
    return report["status"], sorted((each["op"], each["kind"], each["tensor"]) for each in report["findings"])


def typed_keys(value, path=""):
    """Each (path, type) in a JSON value. The items of a list share a path."""
    if isinstance(value, dict):
        inner = [typed_keys(item, f"{path}.{key}") for key, item in value.items()]
    else:
        inner = [typed_keys(item, f"{path}[]") for item in value] if isinstance(value, list) else []
    return {(path, type(value).__name__)}.union(*inner)


@pytest.mark.parametrize("subject", ["defaults", "all-parameters"])
def test_a_plugin_gets_only_calls_that_it_understands(old, subject):
    small = ["rows=0..9", "cols=0..70", "--cases", "25", "--jobs", "1"]
    runs = report_of(old, subject, "check", *OPS, *small)["runs"]
    assert len(OPS) == 10
    assert {each["op"]: (each["passed"], each["refused"]) for each in runs} == dict.fromkeys(OPS, (25, 0))


@each_stored("findings/*", "huge-pitch/*", "zero-gap/*")
def test_a_saved_finding_fails_its_kernel_and_passes_a_right_one(old, name):
    case = read(old / name)
    jsonschema.validate(case, read(ROOT / "corpus/case.schema.json"))
    (finding,) = report_of(old, "faulty", "replay", name, status=1)["findings"]
    assert (finding["op"], finding["kind"]) == (case["op"], "wrong-value")
    assert finding["tensor"] == case["note"].removeprefix("wrong value in ")
    assert [each["passed"] for each in report_of(old, "defaults", "replay", name)["runs"]] == [1]


def test_a_mark_excuses_its_case_and_only_that(old):
    report = report_of(old, "faulty", "replay", "marked", *old.glob("findings/cast-*"), status=1)
    assert verdicts(report) == verdicts(read(STORED / "reports/replay.json"))
    assert [each["op"] for each in report["runs"] if each["known_failures"]] == ["softmax"]


def test_a_stored_replay_command_shows_its_finding(old):
    stored = read(STORED / "reports/dump.json")
    run(old, "bash", "-c", stored["findings"][0]["replay"] + " --json report.json", status=1)
    assert verdicts(read(old / "report.json")) == verdicts(stored)


def test_a_corpus_is_merged_resumed_and_replayed(old):
    run(old, "lastbit", "merge", "nightly", "--corpus", "merged", "--json", "report.json", status=1)
    assert verdicts(read(old / "report.json")) == verdicts(read(STORED / "reports/merge.json"))
    replay_only = ["fuzz", "transpose", "--corpus", "nightly", "--cases", "0"]
    assert [each["new"] for each in report_of(old, "faulty", *replay_only, status=1)["findings"]] == [False]
    report_of(old, "defaults", "replay", "nightly")


@each_stored("reports/*.json")
def test_a_report_keeps_its_keys_and_its_verdict(today, name):
    stored, new = read(STORED / name), read(today / name)
    assert typed_keys(stored) - typed_keys(new) == set()
    assert (new["format"], new["version"]) == (stored["format"], stored["version"])
    if stored["format"] == "lastbit-report":
        assert verdicts(new) == verdicts(stored)
    else:
        assert new["settings"] == stored["settings"]


@each_stored("reports/*.xml")
def test_junit_keeps_its_elements_and_attributes(today, name):
    def attributes(folder):
        return {(node.tag, key) for node in ElementTree.parse(folder / name).iter() for key in node.attrib}

    assert attributes(STORED) - attributes(today) == set()


@each_stored("*.safetensors")
def test_run_writes_the_same_file(today, name):
    assert (today / name).read_bytes() == (STORED / name).read_bytes()


@pytest.mark.skipif(not (BUILD / "python/lastbit").exists(), reason="the Python package is not built")
def test_a_users_python_tests_pass(old):
    (old / "python-findings").rename(old / "lastbit-findings")  # Git ignores that name.
    shutil.copy(HERE / "test_mine.py.in", old / "test_mine.py")
    assert "7 passed" in run(old, sys.executable, "-m", "pytest", "-q", "test_mine.py")


def test_a_stored_benchmark_still_becomes_a_table(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- bench.report -->\n<!-- end -->\n")
    subprocess.run([sys.executable, "-m", "bench.report", STORED / "peers.json", page], cwd=ROOT, check=True)
    assert "| `cast` |  | 16384x16384 | 4,214 | 185.5 | 93 | **103.0** |" in page.read_text()
