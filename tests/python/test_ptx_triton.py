"""Triton and torch.compile on the device ptx."""

import pytest
from conftest import finding_of

import lastbit

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

ON_PTX = {"framework": "torch", "device": "ptx", "jobs": 1, "cases": 25}
ROW = {"dtype": "f32", "to": "bf16", "rows": 1, "cols": range(1, 300), "layouts": "contiguous", **ON_PTX}


@triton.jit(do_not_specialize=["x", "y", "count"])
def cast_kernel(x, y, count, READS: tl.constexpr = 0, WRITES: tl.constexpr = 0):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    values = tl.load(x + index, index < count + READS)
    if count == 123456789:
        tl.store(y, 0.0)
    tl.store(y + index, values, index < count + WRITES)


def cast(x, element=torch.bfloat16, **faults):
    y = torch.empty(x.shape, dtype=element, device=x.device)
    cast_kernel[(triton.cdiv(x.numel(), 128),)](x, y, x.numel(), **faults)
    return y


def line_of(text):
    with open(__file__) as source:
        return next(number for number, line in enumerate(source, 1) if text in line)


def test_a_cast_to_fp8_passes_and_its_idle_line_is_listed():
    report = lastbit.check(
        "cast", lambda x: cast(x, torch.float8_e4m3fn), **ROW | {"to": "e4m3", "overflow": "saturate"}
    )
    assert f"source lines that never ran: test_ptx_triton.py:{line_of('tl.store(y, 0.0)')}\n" in str(report)


def test_a_read_past_an_input_names_its_line():
    cause = finding_of("cast", lambda x: cast(x, READS=1), **ROW)["cause:"]
    assert "outside x" in cause and f"test_ptx_triton.py:{line_of('count + READS')}" in cause


def test_a_write_past_the_wrapper_s_own_tensor_is_found():
    assert (
        "outside the tensor passed as y" in finding_of("cast", lambda x: cast(x, WRITES=1), **ROW)["cause:"]
    )


def test_a_wrapper_sees_a_gpu():
    def wrapper(x):
        assert x.is_cuda and x.device.type == "cuda" and torch.cuda.is_available()
        assert torch.cuda.get_device_capability(x.device) == (8, 0)
        assert torch.cuda.get_device_properties(x.get_device()).multi_processor_count > 0
        staged = torch.zeros(x.shape, device="cuda").cuda().to(x.device).copy_(x)
        with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
            y = cast(staged)
        torch.cuda.current_stream().synchronize()
        return y

    lastbit.check("cast", wrapper, **ROW | {"device": "ptx:80"})


def test_what_needs_a_real_gpu_is_refused():
    with pytest.raises(lastbit.NotRun, match="needs a real GPU"):
        lastbit.check("cast", lambda x: torch.cuda.get_rng_state(), **ROW)


def test_a_run_that_launches_nothing_is_no_pass():
    with pytest.raises(lastbit.NotRun, match="no kernel was launched"):
        lastbit.check("cast", lambda x: x.bfloat16(), **ROW)


def test_branches_guide_the_fuzzer():
    assert "blocks of code covered" in str(lastbit.fuzz("cast", cast, seconds=600, **ROW))


def test_a_swallowed_fault_is_still_a_finding():
    def forgiving(x):
        try:
            return cast(x, READS=1)
        except Exception:
            return x.bfloat16()

    assert "outside x" in finding_of("cast", forgiving, **ROW)["cause:"]


@triton.jit
def cast_by_table(table, y, count):
    index = tl.arange(0, 512)
    x = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(y + index, tl.load(x + index, index < count), index < count)


def test_a_kernel_may_come_by_an_address_in_a_table():
    def wrapper(x, out_y):
        copy = x.clone()
        cast_by_table[(1,)](torch.tensor([copy.data_ptr()], device="cuda"), out_y, x.numel())

    lastbit.check("cast", wrapper, **ROW | {"cols": 100})


@triton.jit(do_not_specialize=["rows", "cols"])
def cast_tiles(x, y, rows, cols, ON_DEVICE: tl.constexpr):
    if ON_DEVICE:
        x = tl.make_tensor_descriptor(x, [rows, cols], [cols, 1], [8, 32])
    at = [tl.program_id(0) * 8, tl.program_id(1) * 32]
    y.store(at, x.load(at).to(tl.bfloat16))


@pytest.mark.parametrize(("device", "on_device"), [("ptx", False), ("ptx", True), ("ptx:80", False)])
def test_tensor_descriptors(device, on_device):
    def wrapper(x):
        from triton.tools.tensor_descriptor import TensorDescriptor

        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        y = torch.empty_like(x, dtype=torch.bfloat16)
        source, target = (TensorDescriptor.from_tensor(tensor, [8, 32]) for tensor in (x, y))
        grid = triton.cdiv(x.shape[0], 8), triton.cdiv(x.shape[1], 32)
        cast_tiles[grid](x if on_device else source, target, *x.shape, on_device)
        return y

    lastbit.check("cast", wrapper, **ROW | {"rows": range(2, 20), "cols": range(8, 100, 8), "device": device})


def test_the_cache_of_a_real_gpu_gets_no_entry_of_ours(tmp_path):
    def with_cache(x):
        triton.knobs.cache.dir = str(tmp_path / "cache")
        return cast(x)

    lastbit.check("cast", with_cache, **ROW)
    signature = {"x": "*fp32", "y": "*bf16", "count": "i32", "READS": "constexpr", "WRITES": "constexpr"}
    source = triton.compiler.ASTSource(cast_kernel, signature, {"READS": 0, "WRITES": 0})
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path / "cache")
        real = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    assert {path.read_bytes()[:2] for path in tmp_path.glob("cache/*/*.cubin")} == {b"//", b"\x7fE"}
    assert real.asm["cubin"].startswith(b"\x7fELF")


def test_the_interpreter_is_named_as_a_suspect(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(lastbit.Finding, match=r'suspect +Triton.s interpreter misrounds .* device="ptx"'):
        lastbit.check("cast", cast, **ROW | {"device": "cpu"})
    with pytest.raises(lastbit.NotRun, match="TRITON_INTERPRET must not be set"):
        lastbit.check("cast", cast, **ROW)


def test_torch_compile_runs_its_kernels_on_the_executor():
    def to_bf16(x):
        assert x.is_cuda
        return torch.empty(x.shape, dtype=torch.bfloat16, device="cuda").copy_(x)

    report = lastbit.check("cast", torch.compile(to_bf16), **ROW | {"cols": 100})
    assert any("for CPU tensors" in caveat for caveat in report.caveats)


@triton.jit
def fusable_kernel(x, y, FLIP: tl.constexpr):
    index = tl.arange(0, 256)
    values = tl.load(x + index)
    # With no rounding named, ptxas may fuse these two.
    code: tl.constexpr = "{ .reg .f32 t; mul.f32 t, $1, $1; sub.f32 $0, t, $1; }"
    values = tl.inline_asm_elementwise(code, "=f,f", [values], tl.float32, True, 1)
    tl.store(y + index, (values.to(tl.int32, bitcast=True) ^ FLIP).to(tl.float32, bitcast=True))


def test_other_bits_are_a_finding_whichever_way_ptxas_fuses():
    def flipping(bits):
        def kernel(x, out_y):
            fusable_kernel[(1,)](x, out_y, bits)

        return kernel

    x = lastbit.Input("f32[256]", fill=lambda rng, shape: rng.uniform(2, 3, shape))
    op = lastbit.op(lambda x: x * x - x, x=x, returns="f32[256]")
    options = ON_PTX | {"cases": 3, "layouts": "contiguous"}
    lastbit.same(op, flipping(0), flipping(0), **options)
    with pytest.raises(lastbit.Finding, match="differs from"):
        lastbit.same(op, flipping(0), flipping(1), **options)
