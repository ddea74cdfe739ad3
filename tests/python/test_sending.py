"""What reaches the worker with a function: decorators, and patches."""

import functools
import threading
from pathlib import Path

import numpy as np
import pytest
from conftest import TO_BF16, python, to_bf16

import lastbit

LIBRARY = "import numpy\ndef half(x): return numpy.zeros(x.shape, numpy.float16)\n"
MEND = "import numpy, library\nlibrary.half = lambda x: x.astype(numpy.float16)\n"
CHECK = 'lastbit.check("cast", lambda x: library.half(x), to="f16", rows=2, cols=3, cases=9)'


def test_a_function_under_errstate_keeps_that_state():
    @np.errstate(over="raise")
    def cast(x):
        assert np.geterr()["over"] == "raise"
        with np.errstate(all="ignore"):
            return to_bf16(x)

    assert lastbit.check("cast", cast, **TO_BF16).passed == 40


def test_a_decorator_that_cannot_be_sent_is_named():
    def locked(function):
        lock = threading.Lock()

        @functools.wraps(function)
        def wrapper(x):
            with lock:
                return function(x)

        return wrapper

    with pytest.raises(lastbit.NotRun, match="to_bf16 is wrapped by a decorator from test_sending"):
        lastbit.check("cast", locked(to_bf16), **TO_BF16)


@pytest.mark.parametrize(
    "line", ["import patches.mend", "from patches.mend import *", "from patches import mend"]
)
def test_a_patch_that_an_import_makes_is_kept(line):
    Path("library.py").write_text(LIBRARY)
    Path("patches").mkdir()
    Path("patches/mend.py").write_text(MEND)
    Path("test_it.py").write_text(
        f"import lastbit, library\n{line}\ndef test_it(): assert not {CHECK}.caveats\n"
        "if __name__ == '__main__': test_it()\n"
    )
    python("test_it.py")
    python("-m", "pytest")


def test_a_module_that_checks_as_it_is_imported_does_so_once():
    Path("library.py").write_text("def half(x): return x.astype('f2')")
    Path("checks.py").write_text(f"import lastbit, library, checks\nopen('log', 'a').write('x')\n{CHECK}")
    python("-c", "import checks")
    assert Path("log").read_text() == "x"


def test_a_function_that_a_module_binds_on_first_use_is_no_patch():
    Path("library.py").write_text(
        "def half(x):\n    global dumps\n    from json import dumps\n    return x.astype('f2')"
    )
    printed = python(
        "-c", f"import lastbit, library, numpy\nlibrary.half(numpy.ones(1))\nprint({CHECK}.caveats)"
    )
    assert printed == "[]\n"


def test_a_patch_that_is_lost_is_named():
    Path("library.py").write_text("def half(x): return x.astype('f2')")
    printed = python("-c", f"import lastbit, library\nlibrary.half = lambda x: 0\nprint({CHECK}.caveats)")
    assert "without the patch of library.half" in printed


def test_a_script_may_cache_what_its_kernel_loads():
    Path("script.py").write_text(
        "import functools, lastbit\n"
        "@functools.cache\n"
        "def kernel(depth): return kernel(depth - 1) if depth else lambda x: x.copy()\n"
        "def copy(x): return kernel(1)(x)\n"
        "print(lastbit.check('cast', copy, to='f32', cases=3))\n"
    )
    assert "PASS cast on copy" in python("script.py")


def test_a_script_checks_its_function_in_a_spawned_child():
    Path("script.py").write_text(
        "import multiprocessing, lastbit\n"
        "def copy(x): return x.copy()\n"
        "def work(): print(lastbit.check('cast', copy, to='f32', cases=3))\n"
        "if __name__ == '__main__': multiprocessing.get_context('spawn').Process(target=work).start()\n"
    )
    assert "PASS cast on copy" in python("script.py")
