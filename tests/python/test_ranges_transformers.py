"""Functions and modules from the model files of `transformers` serve as references, unchanged."""

import copy
import importlib
from types import SimpleNamespace

import numpy as np
import pytest
from on_ranges import FORMAT_OF, Reference, assert_inside, is_outside, listed, normal, torch

transformers = pytest.importorskip("transformers", reason="it is not installed: ./dev test installs it")

SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "num_key_value_heads": 1}
HIDDEN = {"hidden_states": (2, 5, 8)}
HEADS = (2, 2, 5, 8)


def model(name):
    return importlib.import_module(f"transformers.models.{name}.modeling_{name}")


def llama():
    return transformers.LlamaConfig(**SIZES)


def mixtral():
    return transformers.MixtralConfig(**SIZES, num_local_experts=4)


# Each gives the reference, and its arguments. A tuple is the shape of a tensor that is drawn.
REFERENCES = {
    "LlamaRMSNorm": lambda: (model("llama").LlamaRMSNorm(8), HIDDEN),
    "Gemma2RMSNorm": lambda: (model("gemma2").Gemma2RMSNorm(8), {"x": (5, 8)}),
    "CohereLayerNorm": lambda: (model("cohere").CohereLayerNorm(8), HIDDEN),
    "T5LayerNorm": lambda: (model("t5").T5LayerNorm(8), HIDDEN),
    "LlamaMLP": lambda: (model("llama").LlamaMLP(llama()), {"x": (5, 8)}),
    "GPT2MLP": lambda: (model("gpt2").GPT2MLP(12, transformers.GPT2Config(n_embd=8)).eval(), HIDDEN),
    "LlamaRotaryEmbedding": lambda: (
        model("llama").LlamaRotaryEmbedding(llama()),
        {"x": (1, 8), "position_ids": torch.arange(1, 9000, 700)[None]},
    ),
    "apply_rotary_pos_emb": lambda: (
        model("llama").apply_rotary_pos_emb,
        {"q": HEADS, "k": HEADS, "cos": (2, 5, 8), "sin": (2, 5, 8)},
    ),
    "apply_rotary_emb": lambda: (
        model("llama4").apply_rotary_emb,
        {"xq": HEADS, "xk": HEADS, "freqs_cis": torch.polar(torch.ones(2, 2, 4), normal(2, 2, 4))},
    ),
    "eager_attention_forward": lambda: (
        model("gemma2").eager_attention_forward,
        {"module": SimpleNamespace(num_key_value_groups=2, head_dim=8, training=False), "softcap": 5.0}
        | {"query": HEADS, "key": (2, 1, 5, 8), "value": (2, 1, 5, 8), "attention_mask": (5, 5)},
    ),
    "MixtralTopKRouter": lambda: (model("mixtral").MixtralTopKRouter(mixtral()), HIDDEN),
    "MixtralExperts": lambda: (
        model("mixtral").MixtralExperts(mixtral()),
        {
            "hidden_states": (3, 8),
            "top_k_index": torch.tensor([[0, 3], [3, 1], [1, 0]]),
            "top_k_weights": (3, 2),
        },
    ),
    "load_balancing_loss_func": lambda: (
        model("mixtral").load_balancing_loss_func,
        {"gate_logits": (normal(9, 4), normal(9, 4, seed=1)), "num_experts": 4},
    ),
    "ForCausalLMLoss": lambda: (
        importlib.import_module("transformers.loss.loss_utils").ForCausalLMLoss,
        {"logits": (1, 4, 7), "labels": torch.tensor([[1, 6, -100, 0]]), "vocab_size": 7},
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", REFERENCES)
def test_it_passes_its_own_result_and_no_other(name, dtype):
    function, given = REFERENCES[name]()
    reference = Reference(function)
    weights = {
        weight: normal(*t.shape, dtype=dtype, seed=seed) / 2
        for seed, (weight, t) in enumerate(reference.weights.items(), 10)
    }
    arguments = {
        argument: normal(*value, dtype=dtype, seed=seed)
        if type(value) is tuple and type(value[0]) is int
        else value
        for seed, (argument, value) in enumerate(given.items())
    }
    if isinstance(function, torch.nn.Module):
        results = listed(torch.func.functional_call(function, weights, (), copy.deepcopy(arguments)))
    else:
        results = listed(function(**arguments))
    returns = {f"y{index}": FORMAT_OF[t.dtype] for index, t in enumerate(results)}
    outputs = list(reference.run(arguments, returns, weights=weights).outputs.values())
    assert_inside(outputs, results)
    error = 2**-10 if dtype == torch.float32 else 2**-3
    for output, result in zip(outputs, results, strict=True):
        assert (
            np.mean(is_outside(output, result * (1 + error) if result.is_floating_point() else result + 1))
            > 0.7
        )
