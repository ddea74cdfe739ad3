"""lastbit.op: matches what the user states with the reference's signature."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from .. import _core
from .._arrays import FORMATS, type_name
from .._job import name_of
from .inputs import Input, Stated, as_tensor, bound_of, rule_of
from .reference import OnRanges, allowances_beside
from .words import words_of


def op(
    reference: Callable[..., object],
    *,
    returns: str | Mapping[str, str],
    casts: Literal["optional", "exact"] = "optional",
    where: Callable[..., object] | None = None,
    **arguments: Any,
) -> "Op":
    """Makes a PyTorch function or module into an op that `check` takes, with no tolerance to choose.

    Each of `arguments` is a tensor, as in x="bf16[M, N]", or a parameter: a value, or a list of values.
    `returns` is a tensor, or a dict of them in the reference's order. One that has an input's name is updated
    in place. With casts="exact", a kernel may not skip a 16-bit rounding that the reference makes. `where`
    gets the extents and parameters that it names, and only calls for which it is true are made.
    """
    __tracebackhide__ = True
    return Op(reference, returns, casts, where, arguments)


class Op:
    """What `lastbit.op` returns."""

    __module__ = "lastbit"

    def __init__(
        self,
        reference: Callable[..., object],
        returns: object,
        casts: str,
        where: Callable[..., object] | None,
        arguments: Mapping[str, object],
    ) -> None:
        __tracebackhide__ = True
        if not callable(reference):
            raise TypeError(
                f"the reference must be a function or a module, and not a {type(reference).__name__}"
            )
        if casts not in ("optional", "exact"):
            raise ValueError(f'casts must be "optional" or "exact", and not {casts!r}')
        from .._ranges import Reference  # It imports PyTorch.

        self.name = re.sub(r"\W+|^(?=\d)", "_", name_of(reference).strip("<>")) or "op"
        self.where = where
        self.reference = Reference(reference, casts=casts)
        self.signature = signature_of(reference)
        self.reads_outputs = "got" in self.signature and "got" not in arguments
        # A module's parameters are drawn, and those of its buffers that are stated.
        buffers = dict(getattr(reference, "named_buffers", list)())
        self.own_weights = self.reference.weights | {
            path: buffer for path, buffer in buffers.items() if path.replace(".", "_") in arguments
        }
        self.weight_paths = {
            path.replace(".", "_"): path for path in self.own_weights
        }  # By the kernel's name.

        tensors = {name: as_tensor(name, value) for name, value in arguments.items()}
        stated = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        self.weights = {
            name: stated.pop(name, Input(spec_of(self.own_weights[path])))
            for name, path in self.weight_paths.items()
        }
        order = [*self.signature, *stated]
        self.inputs = dict(sorted(stated.items(), key=lambda item: order.index(item[0])))
        self.parameters = {name: words_of(name, arguments[name]) for name in tensors if tensors[name] is None}
        self.returns = outputs_in(returns, arguments)
        self.specs = {name: tensor.spec for name, tensor in self.tensors.items()}
        self.formats, self.dims = parse(self.returns | self.specs)
        self.sizes = self.names_in_formulas()
        self.add_defaults()
        self.require_fit()
        self.bind()

    def __repr__(self) -> str:
        inputs = [f"{name}: {spec}" for name, spec in self.specs.items()]
        returns = ", ".join(f"{name}: {spec}" for name, spec in self.returns.items())
        return f"<lastbit.op {self.name}({', '.join([*inputs, *self.parameters])}) -> {returns}>"

    @property
    def tensors(self) -> dict[str, Stated]:
        return self.inputs | self.weights

    @property
    def takes_any_keyword(self) -> bool:
        return any(argument.kind == argument.VAR_KEYWORD for argument in self.signature.values())

    def names_in_formulas(self) -> set[str]:
        formulas = [dim for dims in self.dims.values() for dim in dims]
        for name, tensor in self.tensors.items():
            if (bound := bound_of(tensor)) is not None:
                with naming(name):
                    formulas.append(_core.Formula(bound))
        return {name for formula in formulas for name in formula.names()}

    def add_defaults(self) -> None:
        """A default of the reference is a parameter too, which a kernel may ask for and a check may set."""
        for name, argument in self.signature.items():
            is_stated = name in self.parameters or name in self.dims or name in self.sizes
            if not is_stated and name != "got" and argument.default is not argument.empty:
                with contextlib.suppress(TypeError):
                    self.parameters[name] = words_of(name, [argument.default])

    def require_fit(self) -> None:
        __tracebackhide__ = True
        named = {
            name: argument
            for name, argument in self.signature.items()
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        }
        known = {*self.inputs, *self.parameters, *self.sizes, "got"}
        used = {*named, *self.sizes, *self.formats.values()}
        for name in [] if self.takes_any_keyword else [*self.inputs, *self.parameters]:
            if name not in (named if name in self.inputs else used):
                raise TypeError(
                    f"{self.name} has no argument '{name}'. Its arguments: {', '.join(named) or 'none'}"
                    + (f". Its weights: {', '.join(self.weights)}" if self.weights else "")
                )
        for name, argument in named.items():
            if name not in known and argument.default is argument.empty:
                raise TypeError(
                    f"{self.name} takes '{name}', which is not stated. Add a tensor, as in "
                    f'{name}="bf16[M, N]", or a parameter, as in {name}=[1, 2]'
                )

    def bind(
        self,
        parameters: Mapping[str, list[str]] | None = None,
        values: str = "moderate",
        stated_extents: Iterable[str] = (),
        allow: tuple[str, ...] = (),
    ) -> _core.Op:
        """The harness's op for one run, in which `parameters` have other values."""
        __tracebackhide__ = True
        on_ranges = OnRanges(self)
        rules = {name: rule_of(name, tensor, not self.dims[name]) for name, tensor in self.tensors.items()}
        return _core.Op(
            name=self.name,
            parameters=list({**self.parameters, **(parameters or {})}.items()),
            inputs=[(name, self.specs[name]) for name in self.inputs],
            weights=[(name, self.specs[name]) for name in self.weights],
            returns=list(self.returns.items()),
            rules={name: rule for name, rule in rules.items() if rule is not None},
            values=values,
            stated_extents=set(stated_extents),
            reads_outputs=self.reads_outputs,
            expect=functools.partial(on_ranges.expect, allow),
            unused=on_ranges.unused if on_ranges.masks else None,
            allowances=[
                (argument, purpose, functools.partial(on_ranges.expect, wider))
                for argument, purpose, wider in allowances_beside(allow)
            ],
        )

    def variable(self) -> str:
        """What the caller's code calls this op, for the line that replays a finding."""
        frame = inspect.currentframe()
        found = "..."
        while frame is not None:
            if not str(frame.f_globals.get("__name__")).startswith("lastbit."):
                for name, value in list(frame.f_globals.items()):
                    if value is self and not name.startswith("_"):
                        return name
                if found == "...":
                    found = next((name for name, value in frame.f_locals.items() if value is self), found)
            frame = frame.f_back
        return found


def signature_of(reference: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    is_module = isinstance(reference, sys.modules["torch"].nn.Module)
    try:
        arguments = inspect.signature(reference.forward if is_module else reference).parameters  # type: ignore[attr-defined]
    except ValueError:
        raise TypeError(
            f"{name_of(reference)} has no signature to read. Wrap it in a function that names its arguments"
        ) from None
    bound = reference.keywords if isinstance(reference, functools.partial) else {}
    return {name: argument for name, argument in arguments.items() if name not in bound}


def spec_of(weight: Any) -> str:
    kind = type_name(weight.dtype)
    return f"{FORMATS.get(kind, kind)}{list(weight.shape)}"


def outputs_in(returns: object, arguments: Mapping[str, object]) -> dict[str, str]:
    if isinstance(returns, str):
        return {"result" if "y" in arguments else "y": returns}
    if isinstance(returns, Mapping) and all(
        isinstance(part, str) for item in returns.items() for part in item
    ):
        return dict(returns)
    raise TypeError(
        f'returns must be a tensor such as "bf16[M, N]", or a dict of them by name, and not {returns!r}'
    )


def parse(specs: Mapping[str, str]) -> tuple[dict[str, str], dict[str, list[_core.Formula]]]:
    formats, dims = {}, {}
    for name, spec in specs.items():
        with naming(name):
            formats[name], dims[name] = _core.parse_tensor(spec)
    return formats, dims


@contextlib.contextmanager
def naming(tensor: str) -> Any:
    try:
        yield
    except _core.Error as error:
        raise _core.Error(f"{tensor}: {error}") from None
