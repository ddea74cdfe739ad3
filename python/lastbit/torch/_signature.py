"""An op's arguments and results in PyTorch, from its description."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core
from .._arrays import specs_of

# The parameter that sizes an output, which otherwise depends on an input's values.
DATA_SIZE = "packed_rows"
# A SymInt may change from call to call of one compiled graph.
SCHEMA_TYPES = {
    "switch": "bool",
    "choice": "str",
    "integer": "int",
    "real": "float",
    "extent": "SymInt",
    "seed": "SymInt",
}


class Signature:
    """No op changes an argument. A tensor that `run` updates, such as amax, comes in as amax_in."""

    def __init__(self, op: str) -> None:
        names = _core.parameters_of(op)
        simplest = _core.Space(op, ["batched=0"] * ("batched" in names), "any", "any", "").simplest()
        calls = [simplest, *simplest.variants()]
        specs = [spec for call in calls for spec in specs_of(call)]
        counts = Counter(spec.name for spec in specs)
        optional = {name for name, count in counts.items() if count < len(calls)}
        self.op = op
        # From the op's names to the schema's.
        inputs = {spec.name: spec.name + "_in" * spec.is_written for spec in specs if spec.is_read}
        self.required = [name for name in inputs if name not in optional]
        self.inputs = {name: inputs[name] for name in [*self.required, *inputs]}
        # A switch that only announces an input needs no argument of its own.
        self.kinds = {name: kind for name, kind in simplest.kinds() if name not in inputs.values()}
        if DATA_SIZE in names:
            self.kinds[DATA_SIZE] = "extent"
        if "preset" in names:
            self.kinds["preset"] = "choice"
        self.kinds["backend"] = "choice"
        outputs = list(dict.fromkeys(spec.name for spec in specs if spec.is_written))
        is_fixed = optional.isdisjoint(outputs)
        self.returns_one = is_fixed and len(outputs) == 1
        arguments = [f"Tensor {name}" for name in self.required]
        arguments += [f"Tensor? {inputs[name]}=None" for name in inputs if name in optional]
        arguments += ["*", *(f"{SCHEMA_TYPES[kind]}? {name}=None" for name, kind in self.kinds.items())]
        results = f"({', '.join(f'Tensor {name}' for name in outputs)})" if is_fixed else "Tensor[]"
        self.schema = f"{op}({', '.join(arguments)}) -> {results}"

    def tensors(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """By the op's names. The dispatcher leaves out the last ones if they are None."""
        return {
            name: tensor for name, tensor in zip(self.inputs, arguments, strict=False) if tensor is not None
        }

    def unsigned(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """PyTorch's integers are signed, so the upper half of the seeds comes as negative numbers."""
        return {
            name: value % 2**64 if self.kinds[name] == "seed" and isinstance(value, int) else value
            for name, value in keywords.items()
            if name != "backend" and value is not None
        }


SIGNATURES = {op: Signature(op) for op in _core.kernel_ops()}
