"""PyTorch and Triton, on the CPU and, where there is one, on the GPU."""

import pytest
from conftest import copy_example, finding_of, python, replace_in

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
TO_BF16 = {"framework": "torch", "to": "bf16", "cases": 50}
INTERPRET = {} if HAS_GPU else {"TRITON_INTERPRET": "1"}


@on_each_device
def test_casts_pass_from_and_to_narrow_types(device):
    def cast(x, to):
        assert x.device.type == device
        return x.to(lastbit.dtype(to, "torch"))

    options = {"framework": "torch", "device": device, "overflow": "special", "cases": 60}
    lastbit.check("cast", cast, dtype=torch.bfloat16, to=[torch.float8_e5m2, torch.float16], **options)
    lastbit.check("cast", cast, dtype=["e4m3", "e5m2fnuz"], to="f32", **options)


@on_each_device
def test_offsets_and_strides_are_intact(device):
    def ignores_strides(x):
        return x.as_strided(x.shape, (x.shape[1], 1)).bfloat16()

    def ignores_the_offset(x):
        return x.as_strided(x.shape, x.stride(), 0).bfloat16()

    for fn, layout in ((ignores_strides, "apart"), (ignores_the_offset, "past an aligned address")):
        with pytest.raises(lastbit.Finding, match=layout):
            lastbit.check("cast", fn, device=device, **TO_BF16)
        lastbit.check("cast", fn, device=device, layouts="contiguous", **TO_BF16)


@on_each_device
def test_buffers_and_inputs_are_guarded(device):
    lastbit.check("cast", lambda x, out_y: out_y.copy_(x), device=device, **TO_BF16)
    finding = finding_of("cast", lambda x: (x.bfloat16(), x.zero_())[0], device=device, **TO_BF16)
    assert finding["kind"] == "input-changed"


@needs_gpu
def test_an_earlier_answer_does_not_hide_a_missing_write():
    def skips_the_tail(x):
        y = torch.empty(x.shape, dtype=torch.bfloat16, device=x.device)
        y[:, :32] = x[:, :32]
        return y

    finding = finding_of("cast", skips_the_tail, device="cuda", **TO_BF16)
    assert (finding["kind"], finding["element:"]) == ("unwritten", "y[0, 32]")


@needs_gpu
def test_work_on_another_stream_is_a_finding():
    def on_the_default_stream(x, out_y):
        with torch.cuda.stream(torch.cuda.default_stream()):
            out_y.copy_(x)

    assert finding_of("cast", on_the_default_stream, device="cuda", **TO_BF16)["kind"] == "stream"
    lastbit.check("cast", on_the_default_stream, device="cuda", current_stream=False, **TO_BF16)


class Foreign:
    """An array of some other library."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@on_each_device
def test_results_may_be_any_library_s_arrays(device):
    lastbit.check("cast", lambda x: Foreign(x.bfloat16()), device=device, **TO_BF16)
    lastbit.check("cast", lambda x: x.cpu().numpy().astype(lastbit.dtype("bf16")), device=device, **TO_BF16)
    lastbit.check("cast", lambda x: torch.from_numpy(x).to(device).bfloat16(), to="bf16", cases=20)


def test_torch_compile_never_falls_back_to_eager():
    def only_compiled(x):
        return x.bfloat16() if torch.compiler.is_compiling() else None

    compiled = torch.compile(only_compiled, backend="eager", dynamic=False)
    assert lastbit.check("cast", lambda x: compiled(x), **TO_BF16 | {"cases": 20}).passed == 20


def test_past_the_limit_of_compilations_cases_are_refused(monkeypatch):
    monkeypatch.setattr("lastbit._job.LEAST_COMPILATIONS", 0)
    compiled = torch.compile(lambda x: x.bfloat16(), backend="eager", dynamic=False)
    with pytest.raises(lastbit.NotRun, match="limit of compilations") as raised:
        lastbit.check("cast", compiled, **TO_BF16)
    assert raised.value.report.passed >= 8


class ToBf16(torch.nn.Module):
    def forward(self, x, to):
        assert torch.compiler.is_compiling()
        return x.bfloat16()


def test_a_closure_may_change_torch_s_settings():
    pytest.importorskip("torch._dynamo")

    def kernel(x):
        torch._dynamo.config.verbose = torch.backends.cudnn.benchmark = False
        return x.bfloat16()

    assert lastbit.check("cast", kernel, to="bf16", framework="torch", cases=3).passed == 3


def test_a_compiled_module_and_a_compiled_builtin():
    options = TO_BF16 | {"rows": 2, "cols": 8, "layouts": "contiguous", "cases": 3}
    lastbit.check("cast", torch.compile(ToBf16(), backend="aot_eager", fullgraph=True), **options)
    lastbit.check("cast", torch.compile(torch.clone, backend="eager"), **options | {"to": "f32"})


# As a notebook runs a cell: the source is in no file, and everything is defined in __main__.
NOTEBOOK = '''
import linecache
cell = """
import sys, torch, triton, triton.language as tl, lastbit

@triton.jit
def narrow(values):
    return values.to(tl.float16)

@triton.heuristics({"BLOCK": lambda arguments: 64})
@triton.jit
def kernel(x, y, count, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at.to(tl.int64) * stride, narrow(tl.load(x + at, at < count)), at < count)

def half(x, out_y, cols):
    stride = 1 << 30 if cols > 100 and "wild" in sys.argv else 1
    return kernel[(triton.cdiv(cols, 64),)](x, out_y, cols, stride)

for attempt in range(2):
    try:
        print(lastbit.check("cast", half, to="f16", rows=1, cols=range(95, 104), cases=30, framework="torch",
                            device=sys.argv[1]))
    except lastbit.Finding as finding:
        print(finding)
"""
linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
exec(compile(cell, "<cell 1>", "exec"))
'''


def test_triton_from_a_notebook():
    pytest.importorskip("triton")
    printed = python("-c", NOTEBOOK, "cuda" if HAS_GPU else "cpu", **INTERPRET)
    assert printed.count("PASS: 30 cases passed") == 2


@needs_gpu
def test_an_illegal_access_is_shrunk_and_the_run_goes_on():
    printed = python("-c", NOTEBOOK, "cuda", "wild")
    assert printed.count("FINDING cast on half: the device faults") == 2
    assert "CUDA error" in printed
    assert " cols=101 " in printed


def test_the_triton_example_is_caught_and_passes_once_mended():
    pytest.importorskip("triton")
    copy_example("triton")
    if HAS_GPU:
        replace_in("test_softmax.py", '"ptx"', '"cuda"')
    printed = python("-B", "-m", "pytest", status=1)
    assert "wrong value in y" in printed
    assert "batch=1 rows=1 cols=1 " in printed
    replace_in("softmax.py", "inside, 0.0)", 'inside, -float("inf"))')
    python("-B", "-m", "pytest")


@on_each_device
def test_run_gives_tensors_on_the_same_device(device):
    x = torch.randn(2, 37, 200, device=device, dtype=torch.bfloat16, requires_grad=True)[..., 3:-2]
    ours = lastbit.run("mx_quantize", x, axis="both", dbias=1, backend="emu" if device == "cpu" else None)
    reference = lastbit.run("mx_quantize", x, axis="both", dbias=1, backend="ref")
    assert (ours["q_rows"].dtype, ours["q_rows"].shape) == (torch.float8_e4m3fn, x.shape)
    assert ours["scales_rows"].dtype == torch.float8_e8m0fnu
    for name, tensor in ours.items():
        assert tensor.device == reference[name].device == x.device
        assert torch.equal(tensor.view(torch.uint8), reference[name].view(torch.uint8))


@needs_gpu
def test_run_uses_the_current_stream_and_copies_nothing():
    x = torch.zeros(4096, 4100, device="cuda")[:, 1:-3]
    y = torch.empty(x.shape, device="cuda", dtype=torch.float8_e4m3fn)
    lastbit.run("cast", x, out_y=y)
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        lastbit.run("cast", x, out_y=y)
        assert not torch.cuda.current_stream().query()
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    torch.cuda.synchronize()
    assert (y.float() == 3).all()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = lastbit.run("softmax", x)
    graph.replay()
    assert (out["y"] == 1 / 4096).all()
