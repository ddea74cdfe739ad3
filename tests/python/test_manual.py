"""The snippets of the manual, run as a user's test file."""

import re
from pathlib import Path

import pytest
from conftest import ROOT, python


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_snippets_pass(page):
    code = "\n".join(
        re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    )
    Path("test_snippets.py").write_text(code)
    assert f"{code.count('def test_')} passed" in python("-m", "pytest", "-q")
