"""Gives a call its case's configuration: one of `configs=`, and one of each Triton autotuner's."""

import ast
import copy
import mmap
import re
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._report import Unsupported
from .._signature import Signature

Configs: TypeAlias = dict[str, dict[str, object]]  # By the words that a saved case has for each.

# In the other rounds the next configuration steps in, or a list that is mostly pruned could never pass.
ROUNDS_A_REFUSAL = 4
NOTICE = "under the autotuned configuration "
NOTICE_BYTES = 4096


def words_for(config: Mapping[str, object]) -> str:
    """The same in every process, and Python's own where the values are plain."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in config.items()}
    return re.sub(r" at 0x[0-9a-f]+", "", repr(dict(sorted(plain.items()))))


def by_name(configs: Sequence[Mapping[str, object]] | None) -> Configs:
    if configs is None:
        return {}
    listed = [] if isinstance(configs, Mapping | str) else list(configs)
    if not listed or not all(
        isinstance(one, Mapping) and all(isinstance(k, str) for k in one) for one in listed
    ):
        raise TypeError('configs takes a list of dicts, as in [{"BLOCK": 64}, {"BLOCK": 128}]')
    named: Configs = {}
    for config in listed:
        if named.setdefault(words_for(config), dict(config)) != config:
            raise ValueError(f"two of configs print as {words_for(config)}, so no case could name one")
    return named


def taken_by(signature: Signature, config: Mapping[str, object]) -> dict[str, object]:
    """The old kernel of `same` need not have the new one's settings."""
    return {name: value for name, value in config.items() if name in signature.keywords}


def given_config(configs: Configs, config: _core.Config) -> dict[str, object]:
    words = config.named.get(_core.given_configs)
    if words is None:
        return next(iter(configs.values()), {})
    try:
        return configs[words] if words in configs else dict(ast.literal_eval(words))
    except (ValueError, SyntaxError, TypeError):
        raise Unsupported(f"the case needs {words}: give that in configs=") from None


class Autotuners:
    """An autotuner would run only its fastest configuration, and on another GPU that is another one."""

    def __init__(self, is_old: bool, notice: mmap.mmap) -> None:
        self.prefix = "the old " if is_old else ""
        self.notice = notice  # For whoever outlives this process.
        self.is_hooked = False
        self.named: dict[str, str] = {}
        self.turn = 0
        self.is_first_call = False
        self.taken: dict[str, str] = {}
        self.offered: set[str] = set()

    def begin(self, config: _core.Config, is_first_call: bool) -> None:
        self.named, self.turn, self.is_first_call = config.named, config.turn, is_first_call
        self.taken, self.offered = {}, set()
        self.post_notice()
        if not self.is_hooked and (module := sys.modules.get("triton.runtime.autotuner")):
            run = module.Autotuner.run
            module.Autotuner.run = lambda tuner, *args, **keywords: self.run(run, tuner, args, keywords)
            self.is_hooked = True

    def annotate(self, outcome: _core.Outcome) -> None:
        outcome.configs = self.taken
        outcome.variants |= {variant(name, words) for name, words in self.taken.items()}
        outcome.other_variants |= self.offered
        self.taken, self.offered = {}, set()

    def post_notice(self) -> None:
        lines = "".join(f"\n{NOTICE}{words}, of {name}\n" for name, words in self.taken.items())
        self.notice[:] = lines.encode(errors="replace")[:NOTICE_BYTES].ljust(NOTICE_BYTES, b"\0")

    def run(self, run: Callable[..., object], tuner: Any, args: Any, keywords: dict[str, Any]) -> object:
        if len(tuner.configs) < 2:
            return run(tuner, *args, **keywords)
        name = f"{self.prefix}{tuner.base_fn.__name__}"
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        kept = {describe(config): config for config in tuner.prune_configs(keywords)}
        listed = list(dict.fromkeys([*map(describe, tuner.configs), *kept]))
        self.offered |= {variant(name, words) for words in listed}
        if name in self.named and self.named[name] not in listed:
            raise Unsupported(f"{name} no longer has the configuration {self.named[name]}")
        for words in self.candidates(name, listed):
            reason = "is pruned"
            if words in kept:
                self.taken[name] = words
                self.post_notice()
                try:
                    return self.launch(run, tuner, kept[words], len(kept) > 1, args, keywords)
                except unusable_errors() as error:
                    del self.taken[name]
                    is_too_large = type(error).__name__ == "OutOfResources"
                    reason = "is out of resources" if is_too_large else "does not compile"
        raise Unsupported(f"the configuration {words} of {name} {reason}")

    def candidates(self, name: str, listed: list[str]) -> list[str]:
        if name in self.named:
            return [self.named[name]]
        round, place = divmod(self.turn, len(listed))
        # Each round starts elsewhere, so that two lists of one length do not go in step.
        first = (place + (zlib.crc32(f"{name}{round}".encode()) if round else 0)) % len(listed)
        return [listed[first]] if round % ROUNDS_A_REFUSAL == 0 else listed[first:] + listed[:first]

    def launch(
        self,
        run: Callable[..., object],
        tuner: Any,
        config: Any,
        tunes: bool,
        args: Any,
        keywords: dict[str, Any],
    ) -> object:
        """A case's first call is as one with a new key, whose trial runs spoil a tensor that the kernel
        updates and `restore_value` lacks. The others are as later ones, which `reset_to_zero` misses."""
        alone = copy.copy(tuner)
        alone.configs, tuner.best_config = [config], config
        if tunes and self.is_first_call:
            errors = []

            def try_once(trial: Callable[[], None], **_: object) -> None:
                try:
                    trial()
                except unusable_errors() as error:  # The tuner would only score it as slow.
                    errors.append(error)

            # Its default hooks keep their copies on the original, so they work from here too.
            alone.do_bench = try_once
            alone._bench(*args, config=config, **keywords)
            if errors:
                raise errors[0]
            alone.pre_hook(alone.nargs | keywords | config.all_kwargs(), reset_only=True)
        return run(alone, *args, **keywords)


def describe(config: Any) -> str:
    return words_for(config.all_kwargs())


def variant(kernel: str, words: str) -> str:
    return f"{kernel}<{words}>"


def unusable_errors() -> tuple[type[Exception], ...]:
    """Those for which Triton's tuner passes over a configuration."""
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.runtime import errors

    return (
        errors.OutOfResources,
        CompileTimeAssertionFailure,
        getattr(errors, "PTXASError", errors.OutOfResources),
    )
