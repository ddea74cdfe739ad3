"""Instruction forms, legal or not, in the notation of probe.py. record.py asks ptxas which are legal."""

import itertools
import re
from collections.abc import Iterator

from matrix_forms import warp_matrices, wgmma, wmma
from operands import bits_of, operands

ROUNDING = "{,.rn,.rz,.rm,.rp}"
REALS = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
INTEGERS = ("u16", "u32", "u64", "s16", "s32", "s64")
UNTYPED = ("b16", "b32", "b64")
COMPARISON = "{eq,ne,lt,le,gt,ge,lo,ls,hi,hs,equ,neu,ltu,leu,gtu,geu,num,nan}"


def expand(pattern: str) -> Iterator[str]:
    """As a shell expands braces. «» stand for PTX's own."""
    parts = re.split(r"\{(.*?)\}", pattern)
    for chosen in itertools.product(*(part.split(",") if i % 2 else [part] for i, part in enumerate(parts))):
        yield "".join(chosen).replace("«", "{").replace("»", "}")


def plain(opcode: str, kind: str, sources: int) -> str:
    return f"{opcode}.{kind} <={kind}>" + f", <{kind}>" * sources


def arithmetic() -> Iterator[str]:
    for t in REALS:
        yield plain(f"{{add,sub,mul}}{ROUNDING}{{,.ftz}}{{,.sat,.relu}}", t, 2)
        # ptxas takes a directed fma of bf16, which PTX does not define, and makes wrong code of it.
        roundings = "{,.rn}" if "bf16" in t else ROUNDING
        yield plain(f"{{fma,mad}}{roundings}{{,.ftz}}{{,.sat}}{{,.relu}}", t, 3)
        yield plain("{min,max}{,.ftz}{,.NaN}{,.xorsign.abs,.abs,.xorsign}", t, 2)
        yield plain("max", t, 3)
        yield plain("{abs,neg}{,.ftz}", t, 1)
        yield plain("copysign", t, 2)
        yield plain("div{,.rn,.rz,.rm,.rp,.approx,.full}{,.ftz}", t, 2)
        yield plain("{rcp,sqrt,rsqrt,ex2,lg2,sin,cos,tanh}{,.rn,.rz,.rm,.rp,.approx}{,.ftz}", t, 1)
        yield f"testp.{{finite,infinite,number,notanumber,normal,subnormal}}.{t} <=pred>, <{t}>"
    # ptxas works out approximations of constants itself.
    constants = (
        "0f{43E00000,42FE0000,40400000,40C00000,3F7FFFFF,C0490FDB,3B7FFFFF,7F000001,00000011,80000000}"
    )
    yield f"div.{{approx,full}}{{,.ftz}}.f32 <=f32>, <f32>, {constants}"
    yield f"mov.b32 word, {constants}; div.full.f32 <=f32>, <f32>, word"
    yield f"{{rcp,sqrt,rsqrt,ex2,lg2,sin,cos,tanh}}.approx{{,.ftz}}.f32 <=f32>, {constants}"
    drawn = [f"0f{int(bits):08X}" for bits in operands("f32", 0, 4096)[1024::64]]
    for opcode in expand("{rcp,sqrt,rsqrt,ex2,lg2,sin,cos}.approx{,.ftz}.f32 <=f32>"):
        yield "; ".join(f"{opcode}, {constant}" for constant in drawn)
    for opcode in expand("div.{approx,full}{,.ftz}.f32 <=f32>, <f32>"):
        yield "; ".join(f"{opcode}, {constant}" for constant in drawn)


def fusions() -> Iterator[str]:
    """What ptxas fuses of unrounded products and sums, and what it does not."""
    for t in REALS:
        # Which NaN of f64 comes out depends on how ptxas orders the operands, so those are ordinary numbers.
        x, declare = f"<{'ordinary ' * (t == 'f64')}{t}>", f".reg .b{bits_of(t)} p, q; "
        product, y = f"{declare}mul.{t} p, {x}, {x}", f"<={t}>"
        yield f"{product}; {{add,sub,add.rn,add.ftz,add.sat}}.{t} {y}, p, {x}"
        yield f"{product}; sub.{t} {y}, {x}, p"
        yield f"{product}; {{neg,abs}}.{t} q, p; add.{t} {y}, q, {x}"
        yield f"{product}; mul.{t} q, {x}, {x}; {{add,sub}}.{t} {y}, p, q"
        yield f"{product}; mul.{t} q, {x}, {x}; {{add,sub}}.{t} {y}, q, p"
        yield f"{product}; add.{t} {y}, p, {x}; {{sub,min}}.{t} {y}, p, {x}"
        yield f"{declare}mul{{.rn,.ftz}}.{t} p, {x}, {x}; add{{,.ftz}}.{t} {y}, p, {x}"
    for ftz in ("", ".ftz"):
        for divisor in ("<f32>", "0f43E00000"):
            quotient = f".reg .f32 q; div.{{approx,full,rn}}{ftz}.f32 q, <f32>, {divisor}"
            yield f"{quotient}; {{add,sub}}{ftz}.f32 <=f32>, q, <f32>"
        unary = f"{{rcp,sqrt,rsqrt,ex2,lg2}}.approx{ftz}.f32"
        yield f".reg .f32 q; {unary} q, <f32>; add{ftz}.f32 <=f32>, q, <f32>"


def comparisons() -> Iterator[str]:
    for t in (*REALS, *INTEGERS, *UNTYPED):
        sources = f"<{t}>, <{t}>"
        for results in ("<=pred>", "<=pred>|<=pred>"):
            yield f"setp.{COMPARISON}{{,.ftz}}.{t} {results}, {sources}"
            yield f"setp.{{eq,ltu}}.{{and,or,xor}}.{t} {results}, {sources}, {{,!}}<pred>"
        for d in (*REALS, "u16", "s16", "u32", "s32"):
            yield f"set.{COMPARISON}{{,.ftz}}.{d}.{t} <={d}>, {sources}"
            yield f"set.ne.{{and,or,xor}}.{d}.{t} <={d}>, {sources}, !<pred>"


def conversions() -> Iterator[str]:
    types = ("f16", "bf16", "f32", "f64", "u8", "s8", *INTEGERS)
    for d, t in itertools.product(types, types):
        yield f"cvt{{,.rn,.rz,.rm,.rp,.rni,.rzi,.rmi,.rpi}}{{,.ftz}}{{,.sat}}.{d}.{t} <={d}>, <{t}>"
    for d in ("u8", "s8", "u16", "s16"):
        yield f"cvt.rni.{d}.f32 <=b32>, <f32>"
        yield f"cvt.rn.f32.{d} <=f32>, <b32>"
        yield f"cvt.{{,sat.}}{d}.s32 <=b32>, <b32>"
        yield f"cvt.s32.{d} <=b32>, <b32>"
    options = "{,.rn,.rz,.rm,.rna}{,.ftz,.sat}{,.relu}{,.satfinite}"
    for d in ("f16", "bf16", "f32"):
        for t in ("f16", "f32", "f64"):
            yield f"cvt{options}.{d}.{t} <={d}>, <{t}>"
    yield f"cvt{options}.tf32.f32 <=b32>, <f32>"
    for d in ("f16x2", "bf16x2", "e4m3x2", "e5m2x2"):
        yield f"cvt{options}.{d}.f32 <={d}>, <f32>, <f32>"
        for t in ("f16x2", "bf16x2", "e4m3x2", "e5m2x2"):
            yield f"cvt{options}.{d}.{t} <={d}>, <{t}>"
    yield "cvt.{rn,rz}.satfinite.{e2m3x2,e3m2x2,ue8m0x2}.f32 <=b16>, <f32>, <f32>"
    yield "cvt.pack.sat.{u16,s16}.s32 <=b32>, <s32>, <s32>"
    yield "cvt.pack.sat.{u8,s8,u4,s4,u2,s2}.s32.b32 <=b32>, <s32>, <s32>, <b32>"


def integers() -> Iterator[str]:
    for t in (*INTEGERS, *UNTYPED, "u16x2", "s16x2"):
        yield plain("{add,sub}{,.sat}", t, 2)
        yield plain("{mul,mul24}.{lo,hi}", t, 2)
        yield plain("{mad,mad24}.{lo,hi}{,.sat}", t, 3)
        yield plain("{div,rem,min,max,min.relu,max.relu,and,or,xor}", t, 2)
        yield plain("{abs,neg,not,cnot,brev,mov}", t, 1)
        yield plain("sad", t, 3)
        yield f"{{popc,clz,bfind,bfind.shiftamt}}.{t} <=b32>, <{t}>"
        yield f"{{shl,shr,szext.clamp,szext.wrap}}.{t} <={t}>, <{t}>, <amount>"
        yield f"bfe.{t} <={t}>, <{t}>, <byte>, <byte>"
        yield f"bfi.{t} <={t}>, <{t}>, <{t}>, <byte>, <byte>"
    for t in ("u16", "s16", "u32", "s32"):
        wide = f"{t[0]}{2 * bits_of(t)}"
        yield f"mul.wide.{t} <={wide}>, <{t}>, <{t}>"
        yield f"mad.wide.{t} <={wide}>, <{t}>, <{t}>, <{wide}>"
    for t in ("u32", "s32", "u64", "s64"):
        for first, then in (("add", "addc"), ("sub", "subc")):
            yield f"{plain(f'{first}.cc', t, 2)}; {plain(f'{then}.cc', t, 2)}; {plain(then, t, 2)}"
        for half in ("lo", "hi"):
            yield "; ".join(plain(op, t, 3) for op in (f"mad.{half}.cc", f"madc.{half}.cc", f"madc.{half}"))
    for t in (*INTEGERS, *UNTYPED, "f32", "f64"):
        yield f"selp.{t} <={t}>, <{t}>, <{t}>, <pred>"
        yield f"slct.{t}.s32 <={t}>, <{t}>, <{t}>, <s32>"
        yield f"slct{{,.ftz}}.{t}.f32 <={t}>, <{t}>, <{t}>, <f32>"
    for t in (*INTEGERS, *UNTYPED):
        yield f"{{shl,shr}}.{t} <={t}>, <{t}>, {{0,1,15,16,31,32,63,64}}"
        yield f"{{div,rem}}.{t} <={t}>, <{t}>, {{1,3,8,-8}}"
    yield "prmt.b32 <=b32>, <b32>, <b32>, {0x3210,0x7632,0x5410,0x8880,0xBA98,0x7773}"
    yield plain("{and,or,xor}", "pred", 2)
    yield plain("{not,mov}", "pred", 1)
    yield "prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} <=b32>, <b32>, <b32>, <b32>"
    yield plain("lop3", "b32", 3) + ", {0,1,30,128,150,202,232,255}"
    yield "lop3.{and,or}.b32 <=b32>|<=pred>, <b32>, <b32>, <b32>, 128, <pred>"
    yield "shf.{l,r}.{clamp,wrap}.b32 <=b32>, <b32>, <b32>, <amount>"
    yield "bmsk.{clamp,wrap}.b32 <=b32>, <amount>, <amount>"
    yield "fns.b32 <=b32>, <b32>, <few>, {0,1,2,5,-1,-3}"
    yield "{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32} <=b32>, <b32>, <b32>, <b32>"
    for whole, part, count in (("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4)):
        yield f"mov.{whole} <={whole}>, <{part}*{count}>"
        yield f"mov.{whole} <={part}*{count}>, <{whole}>"


def collectives() -> Iterator[str]:
    clamp = "{<b32>,0,31,0x181F,0x1800}"
    yield f"shfl.sync.{{up,down,bfly,idx}}.b32 <=b32>{{,|<=pred>}}, <b32>, <amount>, {clamp}, -1"
    yield "shfl.sync.{up,down,bfly,idx}.b32 <=b32>|<=pred>, <b32>, {0,1,16,31}, {0,31,0x181F}, -1"
    members = "{-1,<halves>}"
    yield f"vote.sync.{{all,any,uni}}.pred <=pred>, {{,!}}{{<rare>,<usual>}}, {members}"
    yield f"vote.sync.ballot.b32 <=b32>, {{,!}}<pred>, {members}"
    for t, values in (("b32", "mov.b32 word, <few>"), ("b64", "mul.wide.u32 wide, <few>, 0x80000000")):
        value = values.split()[1]
        yield f"{values}; match.any.sync.{t} <=b32>, {value} {members}"
        yield f"{values}; match.all.sync.{t} <=b32>{{,|<=pred>}}, {value} {members}"
    yield f"redux.sync.{{add,min,max,and,or,xor}}.{{u32,s32,b32,f32}} <=b32>, <b32>, {members}"
    yield "activemask.b32 <=b32>"
    yield "elect.sync <=b32>|<=pred>, -1"
    yield "bar.red.popc.u32 <=b32>, 0, {,!}<pred>"
    yield "bar.red.{and,or}.pred <=pred>, 0, {,!}<mostly>"


def memory() -> Iterator[str]:
    for space in ("global", "shared"):
        for t in (*INTEGERS, *UNTYPED, *REALS):
            operation = f"{space}.{{add,min,max,inc,dec,and,or,xor,exch}}{'.noftz' * ('f16' in t)}.{t}"
            yield f"atom.{operation} <={t}>, [<+{space} {t}>], <{t}>"
            yield f"red.{operation} [<+{space} {t}>], <{t}>"
            yield f"atom.{space}.cas.{t} <={t}>, [<+{space} {t}>], <{t}>, <{t}>"
        yield f"ld.{space}.{{u8,s8,b8,u16,s16,b16,u32,s32}} {{<=b16>,<=b32>,<=b64>}}, [<{space} b64>]"
        yield f"st.{space}.{{u8,s8,u16,u32}} [<+{space} b64>], {{<b16>,<b32>,<b64>}}"
    for t in ("f16", "bf16", "f16x2", "bf16x2", "f32"):
        operation = f"global.v2.{t}.{{add,min,max}}{'.noftz' * (t != 'f32')}"
        pair = f"{t.removesuffix('x2')}x{4 if 'x2' in t else 2}"
        yield f"atom.{operation} <={t}*2>, [<+global {pair}>], <{t}*2>"


def bulk_reductions() -> Iterator[str]:
    """Each even thread reduces its cell and its neighbour's."""
    even = "fence.proxy.async; bar.sync 0; and.b32 word, thread, 1; setp.eq.u32 more, word, 0; @more"
    for t in (*INTEGERS, *UNTYPED, "f16", "bf16", "f32", "f64"):
        cell = f"{t}x{64 // bits_of(t)}"
        yield (
            f"{even} cp.reduce.async.bulk.global.shared::cta.bulk_group.{{add,min,max,inc,dec,and,or,xor}}"
            f"{{,.noftz}}.{t} [<+global {cell}>], [<shared {cell}>], 16; "
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0"
        )


FAMILIES = (
    arithmetic,
    fusions,
    comparisons,
    conversions,
    integers,
    collectives,
    memory,
    bulk_reductions,
    warp_matrices,
    wmma,
    wgmma,
)


def forms_of(family: str) -> list[str]:
    patterns = next(each for each in FAMILIES if each.__name__ == family)()
    return list(dict.fromkeys(form for pattern in patterns for form in expand(pattern)))
