"""Judges each planted fault, and each honest twin, by a default check and by the usual tolerances."""

import argparse
import json
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

import attentions
import gemms
import norms
import pointwise
import tokens
import torch

import lastbit

FAMILIES = {
    f.kernel.__name__: f for module in (norms, pointwise, tokens, gemms, attentions) for f in module.FAMILIES
}
FAULTS = [f"{name}.{fault}" for name, family in FAMILIES.items() for fault in family.faults]
TWINS = [f"{name}.honest" for name in FAMILIES]


def find(name):
    family, fault = name.split(".")
    return FAMILIES[family], None if fault == "honest" else fault


def outputs(function, family, device="cpu", how=None, **extra):
    """What the function gives on fresh inputs, which are the same at each call."""
    torch.manual_seed(0)
    inputs = family.inputs(**how or {})
    result = function(**{k: x.to(device) if torch.is_tensor(x) else x for k, x in inputs.items()}, **extra)
    return result if isinstance(result, tuple) else (result,)


def is_real(name):
    """Whether the fault's own input parts it from its twin by more than f32 arithmetic explains.

    An f32 error is far under 1e-5 of the largest result. It moves few rounded results, and those by one code.
    """
    family, fault = find(name)
    pair = (outputs(family.kernel(which), family, how=family.faults[fault]) for which in (fault, None))
    for got, honest in zip(*pair, strict=True):
        x, y = got.double(), honest.double()
        code = torch.finfo(got.dtype).eps * y.abs() if got.is_floating_point() else 1
        error, noise = (x - y).abs().nan_to_num(torch.inf), 1e-5 * y.abs().max()
        if (error > noise + code).any() or (error > noise).double().mean() > 0.02:
            return True
    return False


def rejected_by(name, device):
    """For each usual rule, whether it rejects the kernel on normal data at a model's shape."""
    family, fault = find(name)
    got, want = (outputs(function, family, device) for function in (family.kernel(fault), family.reference))
    pairs = list(zip(got, want, strict=True))

    def differs(**tolerances):
        try:
            for x, y in pairs:
                torch.testing.assert_close(
                    *((x.double(), y.double()) if tolerances else (x, y)), **tolerances
                )
        except AssertionError:
            return True
        return False

    if not isinstance(family.op, str):
        return {"assert_close": differs(), "0.01": differs(atol=0.01, rtol=0.01)}
    pairs = [(x.double(), y.double()) for x, y in pairs]
    rules = {"DeepGEMM": not all(1 - 2 * (x * y).sum() / (x * x + y * y).sum() < 0.001 for x, y in pairs)}
    if "matmul" in family.op:
        return rules | {"vLLM": differs(atol=0.15, rtol=0.5)}
    narrow = outputs(family.reference, family, device, wide=torch.bfloat16)
    within = all(
        (x - y).abs().max() <= 2 * (z - y).abs().max() for (x, y), z in zip(pairs, narrow, strict=True)
    )
    return rules | {"vLLM": differs(atol=0.015, rtol=0.01), "FlashAttention": not within}


def check(name, device="cpu", **options):
    family, fault = find(name)
    op = family.op if isinstance(family.op, str) else family.op(lastbit, family.reference)
    with tempfile.TemporaryDirectory() as folder:  # A finding of an earlier run would be tried first.
        options |= family.options | {"framework": "torch", "device": device, "findings": folder}
        try:
            return lastbit.check(op, family.kernel(fault), **options)
        except lastbit.Finding as finding:
            return finding.report


def trial(name, device, rules, options):
    torch.set_num_threads(1)
    start, row = time.monotonic(), {"name": name}
    try:
        if rules:
            if name in FAULTS:
                row["real"] = is_real(name)
            return row | {"rejected_by": rejected_by(name, device)}
        # A check goes on after a finding. Its first cases are always the same, and catch most faults.
        report = (
            check(name, device, **options | {"cases": 50})
            if name in FAULTS and not options["cases"]
            else None
        )
        if not (report and report.findings):
            report = check(name, device, **options)
    except Exception:
        return row | {"error": traceback.format_exc()}
    seen = [
        f"{f['kind']} in {x['text']}" for f in report.findings for x in f["facts"] if x["label"] == "seen in"
    ]
    verdicts = ("passed", "FALSE ALARM") if name in TWINS else ("MISSED", "caught")
    row |= {
        "verdict": verdicts[bool(report.findings)],
        "seen": seen,
        "passed": report.passed,
        "failed": report.failed,
    }
    return row | {"seconds": round(time.monotonic() - start), "report": report.text}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=FAULTS + TWINS, help="such as rope.positions_in_f16 or rope.honest"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--cases", type=int, help="fewer than the default, for a trial")
    parser.add_argument("--only", choices=["check", "rules"])
    parser.add_argument(
        "--log", type=argparse.FileType("a"), help="gets each result and its report as a line of JSON"
    )
    args = parser.parse_args()
    options = {"cases": args.cases, "jobs": 1 if args.processes > 1 else None}
    parts = {None: (True, False), "rules": (True,), "check": (False,)}[args.only]
    with ProcessPoolExecutor(args.processes, get_context("spawn")) as pool:
        trials = [
            pool.submit(trial, name, args.device, rules, options) for rules in parts for name in args.names
        ]
        for done in as_completed(trials):
            row = done.result()
            print(
                row["name"], *(f"{k}={v}" for k, v in row.items() if k not in ("name", "report")), flush=True
            )
            if args.log:
                print(json.dumps(row), file=args.log, flush=True)


if __name__ == "__main__":
    main()
