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
        self.inputs = {spec.name: spec.name + "_in" * spec.is_written for spec in specs if spec.is_read}
        self.required = [name for name in self.inputs if name not in optional]
        self.inputs = {name: self.inputs[name] for name in [*self.required, *self.inputs]}
        outputs = list(dict.fromkeys(spec.name for spec in specs if spec.is_written))
        self.returns_one = len(outputs) == 1 and optional.isdisjoint(outputs)
        self.kinds = {name: kind for name, kind in simplest.kinds() if name not in self.inputs.values()}
        self.kinds |= {name: "extent" for name in names if name == DATA_SIZE}
        self.kinds |= {name: "choice" for name in [*names, "backend"] if name in ("preset", "backend")}
        arguments = [
            *(
                f"Tensor? {to}=None" if name in optional else f"Tensor {to}"
                for name, to in self.inputs.items()
            ),
            "*",
            *(f"{SCHEMA_TYPES[kind]}? {name}=None" for name, kind in self.kinds.items()),
        ]
        fixed = f"({', '.join(f'Tensor {name}' for name in outputs)})"
        self.schema = (
            f"{op}({', '.join(arguments)}) -> {fixed if optional.isdisjoint(outputs) else 'Tensor[]'}"
        )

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
