"""The build's lists of ops."""

import subprocess

from conftest import ROOT


def test_an_op_needs_no_kernel(tmp_path):
    for name in ("properties/ops/both.cpp", "properties/ops/judge.cpp", "kernels/plugin/ops/both.cpp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.20)
project(lists NONE)
include("{ROOT}/cmake/Ops.cmake")
lastbit_for_each_op(LASTBIT_OPS described "<op> ")
lastbit_for_each_op(LASTBIT_OPS_WITH_KERNELS adapted "<op> ")
message(STATUS "${{described}}/ ${{adapted}}.")
"""
    )
    command = ["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build"]
    assert "both judge / both ." in subprocess.run(command, capture_output=True, text=True, check=True).stdout
