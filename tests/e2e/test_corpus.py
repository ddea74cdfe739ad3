"""Saved cases: the schema, hand-edited files, known failures, and the faults that the corpus holds."""

import copy
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
from conftest import BUILD, LASTBIT, ROOT, read_json

SCHEMA = read_json(ROOT / "corpus/case.schema.json")
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
TWICE = ROOT / "corpus/cast/double-rounding-through-f16.json"
ROUNDS_TWICE = BUILD / "mutants/cast/rounds_twice_through_f16.so"
FAULTS = re.findall(
    r"`(\w+)` \| `([\w-]+)` \| `(\w+)` \|$", (ROOT / "docs/evidence/faults.md").read_text(), re.MULTILINE
)

EVERY_KEY = {
    "$schema": "case.schema.json",
    "format": "lastbit-case",
    "version": 1,
    "op": "cast",
    "note": "a note",
    "source": "a source",
    "known_failure": {"reason": "a reason", "backends": ["cuda"], "kind": "wrong-value"},
    "params": {"rows": 2, "cols": "2", "dtype": "bf16", "to": "e4m3"},
    "thread_order": 5,
    "stretch": {"extent": "rows", "gaps": [[1, 3]]},
    "tensors": {
        "x": {"offset": 2, "pitch": 6, "data": ["3f80*2", "0 c000"]},
        "y": {"expected": ["38*2 00 c0"]},
    },
}


def save(case):
    Path("case.json").write_text(json.dumps(case))
    return "case.json"


def changed(place, value):
    """EVERY_KEY with another value at a dotted place, or without it if the value is ..."""
    case = parent = copy.deepcopy(EVERY_KEY)
    *parents, key = place.split(".")
    for name in parents:
        parent = parent[name]
    if value is ...:
        del parent[key]
    else:
        parent[key] = value
    return case


def places(value, prefix=""):
    for key, member in value.items():
        yield prefix + key
        if isinstance(member, dict):
            yield from places(member, f"{prefix}{key}.")


def test_the_corpus_fits_the_schema_and_says_what_it_catches():
    VALIDATOR.check_schema(SCHEMA)
    paths = list(ROOT.glob("corpus/*/*.json"))
    assert paths
    for path in paths:
        case = read_json(path)
        VALIDATOR.validate(case)
        assert case["op"] == path.parent.name and case["note"], path


def test_a_saved_finding_and_the_documented_case_fit_the_schema(lastbit):
    lastbit("check", "cast", "--plugin", ROUNDS_TWICE, "--fail-fast", "--no-shrink", "--jobs", 1, status=1)
    (finding,) = Path("lastbit-findings").glob("*.json")
    VALIDATOR.validate(read_json(finding))
    example = json.loads(
        re.search(r"```json\n(.*?)```", (ROOT / "docs/reference/cases.md").read_text(), re.DOTALL)[1]
    )
    VALIDATOR.validate(example)
    lastbit("replay", save(example), "--backend", "emu")


def test_the_schema_and_the_program_know_the_same_keys_and_kinds(lastbit):
    known = SCHEMA["properties"]["known_failure"]["properties"]
    for place, value, names in [
        ("extra", 1, SCHEMA["properties"]),
        ("known_failure.extra", 1, known),
        ("known_failure.kind", "extra", known["kind"]["enum"]),
    ]:
        message = lastbit("replay", save(changed(place, value)), status=2).stderr
        assert place in message
        assert set(message.strip().rpartition(": ")[2].split(", ")) == set(names)


@pytest.mark.usefixtures("lastbit")
def test_the_schema_and_the_program_agree_on_each_change():
    changes = [(place, value) for place in places(EVERY_KEY) for value in (None, True, [1])]
    # Whether a parameter or a tensor may be left out depends on the op, of which the schema knows nothing.
    changes += [
        (place, ...) for place in places(EVERY_KEY) if not re.match(r"params\.|tensors\.x(\.data)?$", place)
    ]
    changes += [("version", number) for number in (0, 2, "1")]
    changes += [("thread_order", number) for number in (-1, 0.5, 2**32 - 1, 2**32)]
    changes += [("tensors.x.offset", number) for number in (-2, 2**20, 2**20 + 2)]
    changes += [("tensors.x.extra", 1), ("known_failure.backends", []), ("format", "other")]
    for codes in (
        " 0X3F80*02\t0 0xC000 ",
        "3f80 3f80 0 c000",
        "3f80*0 3f80*2 0 c000",
        "3f80*2,0,c000",
        "3f80*2 -0 c000",
    ):
        changes.append(("tensors.x.data", ["", codes]))
    for place, value in changes:
        case = changed(place, value)
        command = [LASTBIT, "replay", save(case), "--backend", "ref"]
        errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        assert ("cannot read case.json" not in errors) == VALIDATOR.is_valid(case), (place, value, errors)


def test_a_newer_version_is_named_before_its_unknown_keys(lastbit):
    case = EVERY_KEY | {"version": 4, "later": 1}
    assert (
        "version 4, and this lastbit reads versions 1 to 3" in lastbit("replay", save(case), status=2).stderr
    )


def reordered(value):
    return {key: reordered(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("3f880001", "3F880001"),
        lambda text: json.dumps(reordered(json.loads(text))),
        lambda text: text.replace('"f32"', '"F32"').replace('"e4m3"', '"F8_E4M3"'),
        lambda text: text.replace('"f32"', '"torch.float32"').replace('"e4m3"', '"float8_e4m3fn"'),
    ],
    ids=["bom", "crlf", "upper-case", "key-order", "safetensors-names", "torch-names"],
)
def test_a_hand_edited_case_means_the_same(lastbit, edit):
    def findings(text):
        Path("case.json").write_bytes(text.encode())
        lastbit("replay", "case.json", "--plugin", ROUNDS_TWICE, "--json", "report.json", status=1)
        return read_json("report.json")["findings"]

    text = TWICE.read_text()
    assert edit(text) != text
    assert findings(edit(text)) == findings(text)


@pytest.mark.parametrize("name", ["BF16", "bfloat16"])
def test_bf16_has_other_names(lastbit, name):
    lastbit("replay", save(changed("params.dtype", name)), "--backend", "emu")


def marked(**known):
    return save(read_json(TWICE) | {"known_failure": {"reason": "rounds twice", **known}})


def test_a_known_failure_is_shown_and_is_no_finding(lastbit):
    result = lastbit("replay", marked(kind="wrong-value"), "--plugin", ROUNDS_TWICE, "--json", "report.json")
    assert "known to fail, and does: case.json: rounds twice" in result.stdout
    counts = [
        (run["passed"], run["failed"], run["known_failures"]) for run in read_json("report.json")["runs"]
    ]
    assert counts == [(0, 0, 1)] * 2


def test_a_known_failure_reports_when_it_passes(lastbit):
    result = lastbit("replay", marked(), "--backend", "ref,emu", "--json", "report.json", status=1)
    assert [finding["kind"] for finding in read_json("report.json")["findings"]] == ["now-passes"]
    assert "FINDING cast on emu: a known failure now passes" in result.stdout
    assert "PASS cast on ref" in result.stdout


def test_a_known_failure_excuses_only_what_it_names(lastbit):
    result = lastbit("replay", marked(backends=["emu64"]), "--plugin", ROUNDS_TWICE, status=1)
    assert re.findall(r"FINDING cast on (.*) of", result.stdout) == ["emu"]
    assert "wrong value" in lastbit("replay", marked(kind="crash"), "--plugin", ROUNDS_TWICE, status=1).stdout
    case = read_json(marked())
    case["tensors"]["y"]["expected"] = ["38"]
    assert (
        "the reference no longer" in lastbit("replay", save(case), "--plugin", ROUNDS_TWICE, status=1).stdout
    )


def test_every_row_of_the_table_of_faults_is_read():
    rows = [
        line for line in (ROOT / "docs/evidence/faults.md").read_text().splitlines() if line.startswith("| ")
    ]
    assert len(FAULTS) == len(rows) - 1 >= 36


@pytest.mark.parametrize(("op", "case", "mutant"), FAULTS)
def test_the_case_of_a_fault_catches_its_mutant(lastbit, op, case, mutant):
    path = ROOT / f"corpus/{op}/{case}.json"
    assert read_json(path)["source"]
    result = lastbit("replay", path, "--plugin", BUILD / f"mutants/{op}/{mutant}.so", status=1)
    assert "the reference no longer" not in result.stdout
