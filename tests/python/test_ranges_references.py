"""What a reference may do, and the errors for what it may not."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from on_ranges import Range, Reference, assert_inside, count_outside, normal, ranges_of, torch

import lastbit
from lastbit._ranges import ReferenceFault

F = torch.nn.functional


def ends(output):
    return [end.tolist() for end in Range(output.ranges).ends()[:2]]


def test_an_unknown_operation_is_named():
    with pytest.raises(ReferenceFault, match=r"no rule for aten\.lgamma"):
        ranges_of(torch.lgamma, normal(3))
    with pytest.raises(ReferenceFault, match=r"random numbers, by aten\.bernoulli"):
        ranges_of(F.dropout, normal(3))


@pytest.mark.parametrize(
    "leave",
    [lambda t: t.item(), lambda t: t.tolist(), lambda t: int(t.long().numpy()), lambda t: 1 if t > 1 else 2],
)
def test_a_value_leaves_its_tensor_only_if_it_is_decided(leave):
    x = torch.tensor(3.0)
    with pytest.raises(ReferenceFault, match=r"torch\.where"):
        ranges_of(lambda x: x * leave(x / 3), x)
    assert ends(*ranges_of(lambda x: x * leave(x - 2), x)) == [3 * leave(x - 2)] * 2


def test_numpy_is_refused():
    with pytest.raises(ReferenceFault, match="takes floats into NumPy"):
        ranges_of(lambda x: torch.from_numpy(np.exp(x.numpy())), normal(3))


@pytest.mark.filterwarnings("error:Dynamo")
def test_a_compiled_reference_runs_step_by_step():
    def reference(x):
        return x.exp() + 0.1

    x, compiled = normal(3), torch.compile(reference, backend="aot_eager")
    assert ends(*ranges_of(compiled, x)) == ends(*ranges_of(reference, x))


def test_an_undecided_branch_gives_both_sides():
    (y,) = ranges_of(
        lambda x: torch.where(x / 3 >= 1, 5, 7) + (x / 3).floor().long(), torch.tensor([3.0, 4.0])
    )
    assert ends(y) == [[5, 6], [8, 6]]


def test_ties_are_open_unless_pytorch_settles_them():
    x = torch.tensor([1.0, 5.0, 5.0, 9.0])
    top, stable, first = ranges_of(lambda x: (x.topk(2)[1], x.argsort(stable=True), x[:3].argmax()), x)
    assert (ends(top), ends(stable), ends(first)) == ([[3, 1], [3, 2]], [[0, 1, 2, 3]] * 2, [1, 1])


def test_an_unsorted_topk_is_judged_once_its_order_no_longer_counts():
    def reference(x):
        values, indexes = x.topk(2, sorted=False)
        return (
            values * 2,
            x[indexes],
            values.sum(),
            indexes.sort()[0],
            torch.zeros(3).scatter(0, indexes, values),
        )

    outputs = ranges_of(reference, torch.tensor([5.0, 1.0, 9.0]))
    assert [output.unjudged is None for output in outputs] == [False, False, True, True, True]
    assert [ends(output)[0] for output in outputs[2:]] == [14, [0, 2], [5, 0, 9]]


def test_a_write_through_an_undecided_index_opens_only_what_it_may_reach():
    x = torch.tensor([[1.0, 5.0, 5.0], [1.0, 2.0, 3.0]])
    (y,) = ranges_of(lambda x: torch.zeros_like(x).scatter(1, x.topk(1)[1], 1.0), x)
    assert y.unjudged.tolist() == [[False, True, True], [False] * 3]


def test_a_shape_that_is_undecided_leaves_the_case_unjudged():
    def reference(x):
        return x[x / 3 >= 1].sum()

    assert ranges_of(reference, torch.tensor([3.0, 4.0]))[0].unjudged.all()
    assert ends(*ranges_of(reference, torch.tensor([2.0, 4.0]))) == [4, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_what_the_reference_never_writes_is_unjudged(dtype):
    def reference(x):
        y = torch.empty(3, dtype=dtype)
        y[:2] = x
        return y

    assert ranges_of(reference, torch.ones(2))[0].unjudged.tolist() == [False, False, True]


def test_large_integers_keep_every_bit():
    (y,) = ranges_of(lambda x: (x * 3 + 1).flip(0), torch.tensor([2**60, 5]))
    assert y.exact
    assert y.value.tolist() == [16, 3 * 2**60 + 1]


@pytest.mark.parametrize("copied", [False, True])
def test_what_an_update_leaves_alone_is_kept(copied):
    def write(cache, k, slots):
        cache = cache.clone() if copied else cache
        cache.view(-1, 2)[slots] = (k.float() * 0.1).to(cache.dtype)
        return cache if copied else None

    arguments = {
        "cache": torch.zeros(2, 2, 2).half(),
        "k": torch.zeros(2, 2).half(),
        "slots": torch.tensor([3, 0]),
    }
    cache = Reference(write).run(arguments, {"cache": "f16"}, in_place=["cache"]).outputs["cache"]
    assert cache.kept.reshape(4, 2).tolist() == [[False] * 2, [True] * 2, [True] * 2, [False] * 2]


def test_an_element_that_is_copied_over_is_not_kept():
    def copy_block(cache):
        cache[0] = cache[1]

    outcome = Reference(copy_block).run({"cache": torch.zeros(3)}, {"cache": "f32"}, in_place=["cache"])
    assert outcome.outputs["cache"].kept.tolist() == [False, True, True]


def test_only_what_derives_from_its_own_got_is_unjudged():
    def reference(x, got):
        return torch.where(x > 1, got["y"], x / got["scale"]), got["scale"] * 1

    got = {"y": torch.tensor([7.0, 7.0]), "scale": torch.tensor([2.0])}
    outputs = (
        Reference(reference)
        .run({"x": torch.tensor([1.0, 2.0])}, {"y": "f32", "scale": "f32"}, got=got)
        .outputs
    )
    assert outputs["y"].unjudged.tolist() == [False, True]
    assert outputs["scale"].unjudged.all()
    assert ends(outputs["y"])[0][0] == pytest.approx(0.5)


def test_a_requirement_fails_only_where_it_is_surely_false():
    def reference(x, got):
        lastbit.require(x / 3 <= 1, "x is small")
        lastbit.require(got["at"] < len(x), "the index is in range")
        return x[got["at"]], got["at"]

    def failed(x, at):
        given = {"x": torch.tensor(x)}
        return (
            Reference(reference).run(given, {"y": "f32", "at": "int64"}, got={"at": torch.tensor(at)}).failed
        )

    assert failed([3.0, 1.0], [1]) == []
    assert failed([3.0, 4.0], [1]) == [("x is small", (1,))]
    assert failed([3.0, 1.0], [0, 9]) == [("the index is in range", (1,))]
    with pytest.raises(AssertionError, match="x is small"):
        reference(torch.tensor([4.0]), {})


def test_unjudged_spreads_to_what_follows_from_it():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    (y,) = ranges_of(lambda x: lastbit.unjudged(x, x > 3).sum(1), x)
    assert y.unjudged.tolist() == [False, True]


def test_a_wrong_count_of_results_is_explained():
    with pytest.raises(ReferenceFault, match="returns 2 values, but `returns` has 1: y"):
        Reference(lambda x: (x, x)).run({"x": normal(2)}, {"y": "f32"})


def test_backward_autocast_and_inference_mode_work():
    def backward(x):
        x.requires_grad_()
        (x.sin() * x).sum().backward()
        return x.grad

    def autocast(x):
        with torch.autocast("cpu", torch.bfloat16):
            return F.linear(x, x).softmax(-1)

    for reference in (
        backward,
        autocast,
        torch.inference_mode()(lambda x: F.linear(x, x).softmax(-1).half()),
    ):
        assert not count_outside(reference, reference, normal(8, 8))
        assert count_outside(reference, lambda x, reference=reference: reference(x * 1.2), normal(8, 8))


def test_a_reference_may_name_a_gpu():
    def reference(x):
        return x.cuda() + torch.arange(3, device="cuda") + torch.ones(3).to("cuda")

    assert ends(Reference(reference).run({"x": torch.ones(3)}, {"y": "f32"}).outputs["y"]) == [[2, 3, 4]] * 2


def test_a_default_device_does_not_reach_the_reference():
    given = {"x": torch.ones(3)}
    with torch.device("meta"):
        y = Reference(lambda x: x.index_add(0, torch.arange(3), x)).run(given, {"y": "f32"}).outputs["y"]
    assert ends(y) == [[2, 2, 2]] * 2


def test_a_modules_weights_are_given_and_its_own_are_left_alone():
    module = torch.nn.BatchNorm1d(3)
    reference, x = Reference(module), normal(5, 3)
    weights = {name: normal(3, seed=seed) for seed, name in enumerate(reference.weights)}
    y = reference.run({"input": x}, {"y": "f32"}, weights=weights).outputs["y"]
    assert_inside([y], F.batch_norm(x, None, None, **weights, training=True))
    assert module.weight.tolist() == [1] * 3
    assert module.running_mean.tolist() == [0] * 3


def test_threads_do_not_mix_their_runs():
    def low(index):
        return ends(*ranges_of(lambda x: x.exp().log(), torch.tensor(float(index))))[0]

    with ThreadPoolExecutor(4) as pool:
        assert np.allclose(list(pool.map(low, range(40))), range(40), atol=1e-4)


def test_approximate_sines_are_caught_where_other_frequencies_pass():
    def rope(positions, frequencies=lambda share: 1 / 10000.0**share, angle=lambda a: a):
        return angle(positions[:, None] * frequencies(torch.arange(0, 64, 2).float() / 64)).cos().bfloat16()

    def by_exp2(positions):
        return rope(positions, lambda share: torch.exp2(-share * math.log2(10000)))

    positions = torch.arange(131000, 131072)
    assert not count_outside(rope, by_exp2, positions)
    assert count_outside(rope, lambda p: rope(p, angle=lambda a: (a / math.tau).frac() * math.tau), positions)
