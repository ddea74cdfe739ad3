"""What the command line says to a near miss."""

import os
import re

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay", "replay needs PATH"),
        ("identify", "identify needs OP"),
        ("merge nope", "nope .* does not exist"),
        ("check cast x.npy", "--input x.npy"),
        ("check cast mine.so", "--plugin mine.so"),
        ("identify cast ./mine.so", "--plugin ./mine.so"),
        ("check case.json", "lastbit replay case.json"),
        ("check cast --to e4m3", "write to=e4m3"),
        ("check mx_quantize --scale-layout=padded", "write scale_layout=padded"),
        ("help chekc", "unknown command 'chekc'"),
        ("bench cast rows=1 cols=1", r"none can run here. cuda: \w.*; hip: \w"),
    ],
)
def test_the_error_says_what_to_write(lastbit, arguments, message):
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    assert re.search(message, lastbit(*arguments.split(), status=2, env=no_gpu).stderr)


def test_help_is_a_command_too(lastbit):
    assert lastbit("help").stdout == lastbit("--help").stdout
    options = lastbit("help", "check").stdout
    assert options == lastbit("check", "--help").stdout
    assert all(f"{choice}: " in options for choice in ("finite", "moderate", "aligned", "contiguous"))


def test_ops_lists_optional_tensors_with_their_formats(lastbit):
    lines = {" ".join(line.split()) for line in lastbit("ops", "mx_quantize").stdout.splitlines()}
    assert lines > {
        "input x as `dtype` says",
        "input grad as `dtype` says, with backward=1",
        "output scales_cols e8m0, with axis=cols",
        "in/out amax f32, with amax=1",
    }
