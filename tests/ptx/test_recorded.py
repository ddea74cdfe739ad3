"""The executor gives each instruction form the bits that a GPU gave it, and refuses what ptxas refused."""

import numpy as np
import pytest
from forms import FAMILIES, forms_of
from probe import Probe, digests
from record import RECORDED, on_executor

import lastbit

each_family = pytest.mark.parametrize("family", [each.__name__ for each in FAMILIES])


def recording(family):
    return dict(line.split() for line in (RECORDED / f"{family}.txt").read_text().splitlines())


def is_refused(probe):
    try:
        on_executor(probe)(probe.name, probe.threads, np.zeros(sum(p.cells for p in probe.planes), np.uint64))
    except lastbit.Unsupported:
        return True
    return False


@each_family
def test_legal_forms_give_the_gpus_bits(family):
    recorded, wrong = recording(family), []
    for probe in map(Probe, forms_of(family)):
        if expected := recorded.pop(probe.name, None):
            got = digests(probe.results(on_executor(probe)))
            if blocks := sorted({i // 4 for i in range(len(got)) if got[i] != expected[i]}):
                wrong.append(f"{probe.form}: blocks {blocks}")
    assert not wrong, "\n".join(["On a GPU, record.py --compare '' shows the operands.", *wrong[:20]])
    assert not recorded, "forms.py has changed: run record.py on a GPU"


@each_family
def test_forms_that_ptxas_refuses_are_refused(family):
    recorded = recording(family)
    illegal = [probe for probe in map(Probe, forms_of(family)) if probe.name not in recorded]
    assert illegal
    assert [probe.form for probe in illegal if not is_refused(probe)] == []
