"""torch.ops.lastbit. With no GPU, the same registration runs our kernels on the emulator."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import python

import lastbit
from lastbit import _core
from lastbit._arrays import arrays_named, specs_of

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402

import lastbit.torch  # noqa: E402
from lastbit._run import plans_of  # noqa: E402
from lastbit.torch._shapes import shapes_at  # noqa: E402
from lastbit.torch._signature import SIGNATURES  # noqa: E402

OPS = torch.ops.lastbit
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
for_each_op = pytest.mark.parametrize("op", SIGNATURES)
BACKEND = {"cpu": "emu", "cuda": "cuda" if not torch.version.hip else "hip"}
OPTIONS = {
    "dynamic_quantize": {"to": "e4m3", "group": 32},
    "glu_quantize": {"group": 32},
    "mx_quantize": {"axis": "both", "scale_layout": "padded", "dbias": True, "amax": True},
    "norm_quantize": {"scheme": "mx", "scale_layout": "swizzled"},
    "nvfp4_quantize": {"scale_layout": "swizzled"},
    "pack_scales_grouped": {"packed_rows": 4},
    "softmax": {"causal": True, "dropout": 0.25, "seed": 7},
}


@pytest.fixture(autouse=True)
def no_compiled_code():
    torch.compiler.reset()


def normal(*shape, device="cpu"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(device)


def call_of(op, **parameters):
    return _core.Space(
        op, [f"{name}={value}" for name, value in parameters.items()], "any", "any", ""
    ).simplest()


def example(op, device, rows=5, cols=70):
    """The op's required inputs, and some options. Narrow formats are given as bytes, as opcheck needs."""
    inputs = []
    for spec in specs_of(call_of(op, rows=rows, cols=cols)):
        if spec.is_read:
            dtype = torch.uint8 if spec.itemsize == 1 else lastbit.dtype(spec.format, "torch")
            inputs.append((normal(*spec.shape, device=device).abs() * 20).to(dtype))
    return inputs, OPTIONS.get(op, {}) | {"backend": BACKEND[device]}


def bits(outputs):
    tensors = (
        outputs.values() if isinstance(outputs, dict) else [outputs] if torch.is_tensor(outputs) else outputs
    )
    return [(one.dtype, one.shape, one.reshape(-1).view(torch.uint8).tolist()) for one in tensors]


def reference(op, *inputs, **options):
    return bits(lastbit.run(op, *(tensor.cpu() for tensor in inputs), **options | {"backend": "ref"}))


def test_every_kernel_has_an_op_and_lastbit_alone_imports_no_pytorch():
    assert {"cast", "mx_quantize", "softmax", "transpose"} < set(SIGNATURES)
    assert python("-c", "import sys, lastbit; print('torch' in sys.modules)") == "False\n"


@on_each_device
@for_each_op
def test_opcheck_passes(op, device):
    inputs, options = example(op, device)
    inputs[0].requires_grad_(op == "softmax")
    torch.library.opcheck(getattr(OPS, op).default, tuple(inputs), options)


@on_each_device
@for_each_op
def test_any_strides_give_the_references_bits_and_meta_tensors_its_shapes(op, device):
    inputs, options = example(op, device)
    want = reference(op, *inputs, **options)

    def sliced(tensor):
        return torch.nn.functional.pad(tensor, (1, 2))[..., 1:-2]

    def spread(tensor):
        return torch.stack([tensor, tensor], -1)[..., 1]

    for lay_out in (torch.clone, sliced, spread) * 2:  # The second time, each has a plan.
        laid_out = [lay_out(tensor) for tensor in inputs]
        assert bits(getattr(OPS, op)(*laid_out, **options)) == want
        assert bits(lastbit.run(op, *laid_out, **options)) == want
    meta = lastbit.run(op, *(tensor.to("meta") for tensor in inputs), **options)
    assert [(one.dtype, one.shape, one.is_meta) for one in meta.values()] == [
        (*one[:2], True) for one in want
    ]


@for_each_op
def test_symbolic_shapes_follow_the_description(op):
    generator = random.Random(0)
    names = [name for name, kind in SIGNATURES[op].kinds.items() if kind == "extent"]
    call = call_of(op, **{"batched": 1} if "batched" in SIGNATURES[op].kinds else {})
    for _ in range(25):
        call = generator.choice(call.variants() or [call])
        extents = {name: generator.choice([0, 1, 2, 31, 33, 128, 129, 5000]) for name in names}
        symbols = {name for name in names if extents[name] > 1 and generator.random() < 0.7}
        assert shapes_at(call, extents, symbols) == [spec.shape for spec in specs_of(call.resized(extents))]


@on_each_device
def test_one_graph_serves_every_size_of_every_op(device):
    def all_ops(inputs):
        return [lastbit.run(op, *inputs[op], **options[op]) for op in inputs]

    options = {op: example(op, device)[1] for op in SIGNATURES}
    compiled = torch.compile(all_ops, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows, cols, stance in (
        (5, 70, "default"),
        (131, 170, "fail_on_recompile"),
        (2, 64, "fail_on_recompile"),
    ):
        inputs = {op: example(op, device, rows, cols)[0] for op in SIGNATURES}
        # With duck shapes, sizes that happen to be equal at first would have to stay so.
        with torch.compiler.set_stance(stance), torch.fx.experimental._config.patch(use_duck_shape=False):
            assert list(map(bits, compiled(inputs))) == list(map(bits, all_ops(inputs)))


@on_each_device
def test_compiled_run_takes_outputs_numbers_types_and_a_changing_seed(device):
    backend = BACKEND[device]

    def step(x, mask, y, amax, seed):
        lastbit.run("softmax", x, mask=mask, out_y=y, dropout=0.5, seed=seed, causal=1, backend=backend)
        return (
            *lastbit.run("mx_quantize", x, amax=amax, to=torch.float8_e5m2, backend=backend).values(),
            *lastbit.run("nvfp4_quantize", x, 0.5, backend=backend).values(),
        )

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(step, backend=counter, fullgraph=True)
    x, mask = normal(2, 3, 40, device=device), normal(40, device=device) > -1
    for seed in (2, 3, 4, 5):
        ours, theirs = ([torch.zeros_like(x), x.new_ones(1)] for _ in range(2))
        assert bits(compiled(x, mask, *ours, seed)) == bits(step(x, mask, *theirs, seed))
        assert bits(ours) == bits(theirs) and ours[1] > 1
    assert counter.frame_count == 2


def test_a_compiled_run_reads_words_as_an_eager_one_does():
    def quantize(x):
        return lastbit.run("dynamic_quantize", x, scale_floor="0x1p-6", qmax="100", group="4", pow2="0")

    x = normal(3, 8)
    assert bits(torch.compile(quantize, backend="eager", fullgraph=True)(x)) == bits(quantize(x))
    for mistake in ({"causal": "no"}, {"seed": -1}):
        with pytest.raises(ValueError, match="cannot be"):
            lastbit.run("softmax", x.to("meta"), **mistake)


def test_a_numpy_scalar_is_a_parameter_of_a_compiled_call():
    def softmax(x):
        return lastbit.run("softmax", x, scale=1 / np.sqrt(64))

    assert bits(torch.compile(softmax, backend="eager")(normal(3, 8))) == bits(softmax(normal(3, 8)))


def test_a_size_that_follows_from_values_is_compiled_and_never_cached():
    def pack(x, ks):
        return lastbit.run("pack_scales_grouped", x, ks, backend="emu")["packed"]

    x = torch.ones(4, 3)
    for function in (pack, torch.compile(pack, fullgraph=True)):
        for ks, rows in (([256, 256], 2), ([512, 0], 1)):
            assert function(x, torch.tensor(ks, dtype=torch.int32)).shape == (rows, 3)
    with pytest.raises(ValueError, match="packed_rows="):
        OPS.pack_scales_grouped(x.to("meta"), torch.empty(2, dtype=torch.int32, device="meta"))


def test_an_op_changes_no_argument():
    x, amax = normal(3, 40), torch.tensor([0.5])
    for _ in range(2):
        *_, raised = OPS.mx_quantize(x, amax_in=amax, backend="emu")
        assert (raised, amax) == (x.abs().max(), 0.5)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_mistakes_are_named(device):
    x = normal(4, 64).to(device)
    with pytest.raises(ValueError, match="to cannot be 'e9m9'"):
        OPS.cast(x, to="e9m9")
    with pytest.raises(ValueError, match="dy must be of shape"):
        OPS.softmax_backward(x, x[:, :5])
    with pytest.raises(TypeError, match="x must be float32 here"):
        OPS.cast(x.double())


def test_seeds_share_a_plan_and_other_arguments_do_not():
    x, plans = normal(4, 64), plans_of("softmax", "emu")
    before = plans.size()
    for seed in (1, 2, 2**64 - 1):
        options = {"dropout": 0.5, "seed": seed, "offset": seed // 2}
        want = reference("softmax", x, **options)
        assert bits(lastbit.run("softmax", x, backend="emu", **options)) == want
        signed = seed - 2**64 * (seed >= 2**63)
        assert bits(OPS.softmax(x, backend="emu", **options | {"seed": signed})) == want
    assert plans.size() == before + 1
    with pytest.raises(ValueError, match="seed cannot be '-1'"):
        lastbit.run("softmax", x, backend="emu", **options | {"seed": -1})
    for options in (
        {"scale": 2.0},
        {"scale": 3.0},
        {"window_left": 1},
        {"window_left": 2},
        {"window_right": 2},
    ):
        for tensor in (x.half(), x.bfloat16()):
            got = lastbit.run("softmax", tensor, backend="emu", **options)
            assert bits(got) == reference("softmax", tensor, **options)


def test_a_lazily_negated_view_is_not_read_as_its_memory():
    z = torch.complex(normal(4, 1), normal(4, 1))
    lastbit.run("cast", z.imag, to="f16", backend="emu")
    with pytest.raises(TypeError, match="resolve_neg"):
        lastbit.run("cast", z.conj().imag, to="f16", backend="emu")
    assert torch.equal(OPS.cast(z.conj().imag, to="f16", backend="emu"), -z.imag.half())


def test_outputs_are_made_on_the_inputs_gpu_whatever_the_backend(monkeypatch):
    arrays, events = arrays_named("torch"), []
    second_gpu = _core.PlanGpu(1, lambda: events.append("enter") or 0, events.append, int)
    monkeypatch.setattr(arrays, "on_gpu", True)
    monkeypatch.setattr(arrays, "plan_gpu", lambda: second_gpu)
    monkeypatch.setattr(arrays, "allocator", lambda shape, _: lambda: events.append("make") or normal(*shape))
    lastbit.run("transpose", normal(3, 8), backend="ref")
    assert events == ["enter", "make", 0]


def test_a_plan_checks_each_calls_addresses():
    room = normal(9, 8)
    lastbit.run("softmax", room[:4], out_y=room[4:8], backend="emu")
    version = room._version
    lastbit.run("softmax", room[:4], out_y=room[5:], backend="emu")
    assert room._version > version
    with pytest.raises(ValueError, match="overlaps x"):
        lastbit.run("softmax", room[:4], out_y=room[3:7], backend="emu")
    half = torch.func.functionalize(lambda x: lastbit.run("cast", x + 0, to="f16", backend="emu"))
    lastbit.run("cast", room, to="f16", backend="emu")
    with pytest.raises(TypeError, match="has no memory"):
        half(room)


@on_each_device
@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"dropout": 0.25}, {"dropout": 0.25, "dropped": "sign"}, {"preset": "pytorch", "to": "f16"}],
)
def test_softmax_has_the_gradient_of_its_formula(options, compiles, device):
    x = normal(2, 5, 40, device=device).requires_grad_()
    mask = (normal(5, 40, device=device) > -1) | (torch.arange(40, device=device) == 0)
    lengths = torch.tensor([40, 17], dtype=torch.int32, device=device)
    options = options | {"scale": 0.5, "seed": 3, "backend": BACKEND[device]}

    def ours(x):
        return OPS.softmax(x, lengths, mask, **options)

    y, lse = (torch.compile(ours, backend="aot_eager", fullgraph=True) if compiles else ours)(x)
    visible = mask & (torch.arange(40, device=device) < lengths[:, None, None])
    scores = (x.double() * 0.5).masked_fill(~visible, -torch.inf)
    probabilities = scores.softmax(-1)
    if "dropout" in options:
        assert 0.1 < (y[visible] <= 0).float().mean() < 0.4
        probabilities = probabilities * (y.detach().sign() if "dropped" in options else (y > 0) / 0.75)
    dy, dlse = normal(2, 5, 40, device=device).flip(0).to(y.dtype), normal(2, 5, device=device)
    for outputs, formula, weights in (
        ([y], [probabilities], [dy]),
        ([y, lse], [probabilities, scores.logsumexp(-1)], [dy, dlse]),
    ):
        (got,) = torch.autograd.grad(outputs, x, weights, retain_graph=True)
        (want,) = torch.autograd.grad(formula, x, [one.double() for one in weights], retain_graph=True)
        # The kernels' bits are judged elsewhere. A wrong formula is off by far more.
        assert (got - want).abs().max() < 8 * torch.finfo(y.dtype).eps * want.abs().max()
        assert (got[~visible] == 0).all()


@pytest.mark.parametrize("options", [{}, {"dropout": 0.25}, {"dropout": 0.25, "dropped": "sign"}])
def test_softmax_has_a_second_derivative(options):
    x, weights = normal(3, 8).requires_grad_(), normal(3, 8).flip(0)
    y, lse = OPS.softmax(x, scale=0.5, seed=3, backend="emu", **options)
    scores = x.double() * 0.5
    factors = y.detach().sign() if "dropped" in options else (y > 0) / (1 - options.get("dropout", 0))

    def penalty_gradient(y, lse):
        (dx,) = torch.autograd.grad((y * weights).sum() + lse.sum(), x, create_graph=True)
        return torch.autograd.grad(dx.square().sum() + x.sum(), x)[0] - 1

    got, want = penalty_gradient(y, lse), penalty_gradient(scores.softmax(-1) * factors, scores.logsumexp(-1))
    assert (got - want).abs().max() < 8 * torch.finfo(y.dtype).eps < want.abs().max() / 1000


def test_softmax_refuses_a_tangent():
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        OPS.softmax(forward.make_dual(normal(3, 8), normal(3, 8)))


def test_only_the_softmax_op_records_a_gradient():
    x = normal(4, 8).requires_grad_()

    def outputs(x):
        return lastbit.run("softmax", x)["y"], OPS.transpose(x), OPS.softmax(x)[0]

    for function in (outputs, torch.compile(outputs, backend="aot_eager", fullgraph=True)):
        assert [output.requires_grad for output in function(x)] == [False, False, True]


@needs_gpu
@for_each_op
def test_a_graph_replays_and_the_current_stream_is_used(op):
    inputs, options = example(op, "cuda")
    want, late = reference(op, *inputs, **options), torch.zeros_like(inputs[0])
    graph = torch.cuda.CUDAGraph()
    getattr(OPS, op)(late, *inputs[1:], **options)
    with torch.cuda.graph(graph):
        captured = getattr(OPS, op)(late, *inputs[1:], **options)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        late.copy_(inputs[0])
        assert bits(getattr(OPS, op)(late, *inputs[1:], **options)) == want
    graph.replay()
    assert bits(captured) == want


@needs_gpu
def test_threads_share_a_plan_on_every_gpu():
    def cast_often(number):
        x = normal(4, 64, device=f"cuda:{number % torch.cuda.device_count()}") + number
        outputs = [OPS.cast(x, to="f16") for _ in range(200)]
        return torch.cuda.current_device() == 0 and all(torch.equal(y, x.half()) for y in outputs)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(cast_often, range(4)))


@needs_gpu
def test_inductor_and_its_graphs_take_the_ops():
    def step(x):
        y, _ = OPS.softmax(x + 1, causal=True)
        return OPS.mx_dequantize(*OPS.mx_quantize(y)) * 2

    compiled = torch.compile(step, fullgraph=True, mode="reduce-overhead")
    for shift in range(4):
        x = normal(6, 70, device="cuda") * shift
        assert torch.equal(compiled(x), step(x))
