"""lastbit.run and lastbit.judge on PyTorch's many kinds of tensor."""

import pytest

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def normal(*shape, device="cpu"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)


def half(x):
    return lastbit.run("cast", x, to="f16")["y"]


def test_a_tensor_with_no_memory_gives_a_shape_or_is_refused():
    from torch._subclasses import FakeTensorMode

    x = normal(4, 8)
    fake = half(FakeTensorMode().from_tensor(x))
    assert (type(fake).__name__, fake.shape, fake.dtype) == ("FakeTensor", x.shape, torch.float16)
    with pytest.raises(TypeError, match="vmap"):
        torch.vmap(half)(x)
    with pytest.raises(TypeError, match="sparse"):
        half(x.to_sparse())
    assert half(x.to("meta")).is_meta
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert type(half(x)) is type(fake)
        with pytest.raises(RuntimeError, match="FakeTensorMode"):
            lastbit.run("attention", x, x, x)
    assert torch.equal(half(torch.nn.Parameter(x)), x.half())


def test_a_dtensor_is_refused_and_its_local_part_is_not():
    from torch.distributed.tensor import DeviceMesh, DTensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        x = DTensor.from_local(normal(4, 8), DeviceMesh("cpu", [0]))
        with pytest.raises(TypeError, match=r"x is a DTensor.*to_local"):
            half(x)
        assert torch.equal(half(x.to_local()), normal(4, 8).half())
    finally:
        torch.distributed.destroy_process_group()


def test_a_trace_records_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    class Half(torch.nn.Module):
        def forward(self, x):
            return half(x)

    x = normal(4, 8)
    wrapped = torch.library.custom_op("tests::half", half, mutates_args=(), schema="(Tensor x) -> Tensor")
    for traced in (
        make_fx(half)(x),
        make_fx(half, pre_dispatch=True)(x),
        make_fx(lambda x: wrapped(x))(x),
        torch.export.export(Half(), (x,)).module(),
        torch.compile(half, backend="aot_eager", fullgraph=True),
    ):
        assert torch.equal(traced(x), x.half()) and torch.equal(traced(x + 1), (x + 1).half())


@on_each_device
def test_autograd_notices_that_a_saved_tensor_was_overwritten(device):
    weight, saved = normal(4, 8, device=device).requires_grad_(), normal(4, 8, device=device)
    loss = (weight * saved).sum()
    lastbit.run("softmax", saved)
    loss.backward(retain_graph=True)
    lastbit.run("softmax", weight, out_y=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        lastbit.run("softmax", saved, out_y=torch.empty_like(saved))


@on_each_device
def test_a_broadcast_mask_a_number_and_an_overlap(device):
    x, mask = normal(2, 3, 5, 64, device=device), normal(2, 1, 1, 64, device=device) > 0
    y = lastbit.run("softmax", x, mask=mask)["y"]
    assert torch.equal(y > 0, mask.expand(x.shape))
    out = lastbit.run("nvfp4_quantize", x, tensor_scale=0.5)
    lastbit.judge("nvfp4_quantize", x, tensor_scale=0.5, got=out)
    with pytest.raises(ValueError, match="overlaps x"):
        lastbit.run("transpose", x[0, 0, :, :5], out_y=x[0, 0, :, :5])


@on_each_device
def test_a_dump_that_torch_saved_is_judged(device):
    x = normal(64, 40, device=device).bfloat16().T.requires_grad_()
    torch.save({"x": x, "y": x.detach().to(torch.float8_e4m3fn)}, "dump.pt")
    dump = torch.load("dump.pt")
    assert lastbit.judge("cast", dump["x"], got=dump["y"]).passed == 1
    with pytest.raises(lastbit.Finding, match="wrong value in y"):
        lastbit.judge("cast", dump["x"], got=(dump["x"] * 2).to(torch.float8_e4m3fn))


@on_each_device
def test_a_reused_tensor_is_a_finding_and_a_view_of_the_input_is_not(device):
    buffers = []

    def reuses(x):
        buffers[:] = buffers or [torch.empty_like(x)]
        return buffers[0].copy_(x)

    options = {"framework": "torch", "device": device, "to": "f32", "rows": 2, "cols": 9, "cases": 12}
    with pytest.raises(lastbit.Finding, match="reused output buffer"):
        lastbit.check("cast", reuses, **options)
    lastbit.check("cast", lambda x: reuses(x).clone(), **options)
    lastbit.check("cast", lambda x: x[:], **options)


@needs_gpu
def test_a_capture_needs_the_count_of_packed_rows():
    x, ks = torch.full((3, 5), 2.0, device="cuda"), torch.tensor([128, 256], dtype=torch.int32, device="cuda")
    want = lastbit.run("pack_scales_grouped", x, ks=ks)["packed"]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="packed_rows="):
            lastbit.run("pack_scales_grouped", x, ks=ks)
        got = lastbit.run("pack_scales_grouped", x, ks=ks, packed_rows=2)["packed"]
    graph.replay()
    assert torch.equal(got, want)
