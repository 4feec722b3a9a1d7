"""Arithmetic as C. In templates {a} to {d} are the sources, {A} to {D} their bits."""

from tests.standin.ptx.syntax import bits, unsigned

_ROUNDING = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
_TO_INTEGER = {"rni": "nearbyint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ORDERS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_CLASSES = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan", "number": "!isnan"}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_FLOATS = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "fma": "fma{f}({a}, {b}, {c})",
    "mad": "fma{f}({a}, {b}, {c})",
    "neg": "-{a}",
    "abs": "fabs{f}({a})",
    "min": "fmin{f}({a}, {b})",
    "max": "fmax{f}({a}, {b})",
    "copysign": "copysign{f}({b}, {a})",
    "rcp": "1 / {a}",
    "sqrt": "sqrt{f}({a})",
    "rsqrt": "1 / sqrt({a})",
    "ex2": "exp2({a})",
    "lg2": "log2({a})",
    **{name: name + "({a})" for name in ("sin", "cos", "tanh")},
}
_INTEGERS = {
    **{name: f"{{a}} {sign} {{b}}" for name, sign in (_LOGIC | {"add": "+", "sub": "-"}).items()},
    "div": "{b} ? (s128){a} / {b} : -1",
    "rem": "{b} ? (s128){a} % {b} : -1",
    "not": "~{a}",
    "neg": "-{a}",
    "abs": "{a} < 0 ? -{a} : {a}",
    "min": "{a} < {b} ? {a} : {b}",
    "max": "{a} > {b} ? {a} : {b}",
    "shl": "(u32){B} >= {n} ? 0 : (u64){a} << (u32){B}",
    "shr": "(s128){a} >> ((u32){B} > {n} ? {n} : (u32){B})",
    "clz": "{a} ? __builtin_clzll({a}) - (64 - {n}) : {n}",
    "popc": "__builtin_popcountll({a})",
    "prmt": "permuted({a}, {b}, {c})",
    "bfe": "({sign}64)((u64){a} << (64 - (u8){B} - (u8){C})) >> (64 - (u8){C})",
    "bfi": "{b} ^ (({b} ^ (u64){a} << (u8){C}) & ((1ULL << (u8){D}) - 1) << (u8){C})",
}


def arithmetic(function, step):
    """The statement, or None for an instruction that is not known."""
    if not step.kinds:
        return None
    flushes = "ftz" in step.modifiers
    sources = dict(zip("abcd", step.operands[1:], strict=False))
    names = {name: function.read(each, step.kind, flushes) for name, each in sources.items()}
    names |= {name.upper(): function.bits_of(each) for name, each in sources.items()}  # as bits
    names |= {"f": "f" * (step.kind != "f64"), "n": bits(step.kind), "sign": step.kind[0]}
    rule = _RULES.get(step.name) or (_float if step.kind.startswith("f") else _integer)
    template, kind = rule(step)
    if template is None:
        return None
    statement = function.write(step.operands[0], kind, template.format(**names), flushes)
    if kind.startswith("f") and (mode := step.choice(_ROUNDING)):
        return f"fesetround({mode}); {statement} fesetround(FE_TONEAREST);"
    return statement


def _saturated(step, template):
    return f"fmin(fmax({template}, 0), 1)" if template and "sat" in step.modifiers else template


def _float(step):
    return _saturated(step, _FLOATS.get(step.name)), step.kind


def _integer(step):
    name, kind, word = step.name, step.kind, unsigned(step.kind)
    if kind == "pred" and name == "not":
        return "!{a}", kind
    if name in ("mul", "mad", "madc"):
        product = "({sign}128){a} * {b} >> {n}" if "hi" in step.modifiers else "(u64){a} * (u64){b}"
        result = f"{kind[0]}{2 * bits(kind)}" if "wide" in step.modifiers else kind
        if name == "mul" or (name == "mad" and "cc" not in step.modifiers):
            return f"({product})" + " + {C}" * (name == "mad"), result
        return _with_carry(step, f"({word})({product})", "+", f"({word}){{c}}"), kind
    if name in ("addc", "subc") or "cc" in step.modifiers:
        sign = "+" if name.startswith("add") else "-"
        return _with_carry(step, f"({word}){{a}}", sign, f"({word}){{b}}"), kind
    return _INTEGERS.get(name), kind


def _with_carry(step, first, sign, second):
    total = f"(u128){first} {sign} {second} {sign} {'carry' if step.name.endswith('c') else 0}"
    keep = "carry = total >> {n} & 1;" if "cc" in step.modifiers else ""
    return f"({{{{ u128 total = {total}; {keep} total; }}}})"


def _convert(step):
    """A float that is out of an integer's range gives its nearest end."""
    target, source = step.kinds
    value = f"{step.choice(_TO_INTEGER) or ''}({{a}})"
    if target.startswith("f"):
        return _saturated(step, f"({target}){value}"), target
    if not source.startswith("f"):
        return value, target
    width = bits(target)
    low, high = (
        (-(2 ** (width - 1)), 2 ** (width - 1) - 1) if target[0] == "s" else (0, 2**width - 1)
    )
    nan = 2 ** (width - 1) if width == 64 or source == "f64" else 0
    ends = f"{value} <= {low}.0 ? {low}ULL : {value} >= {high}.0 ? {high}ULL"
    return f"isnan({{a}}) ? {nan}ULL : {ends} : ({target}){value}", target


def _compare(step):
    order, *more = step.modifiers
    unordered = "({a} != {a} || {b} != {b})"
    if order in ("nan", "num"):
        test = "!" * (order == "num") + unordered
    else:  # a third letter says that NaN passes
        test = f"{unordered} ? {int(len(order) == 3)} : {{a}} {_ORDERS[order[:2]]} {{b}}"
    if more[0] in _LOGIC:
        test = f"({test}) {_LOGIC[more[0]]} {{C}}"
    if step.name == "setp":
        return test, "pred"
    return f"({test}) * {1 if step.kinds[0].startswith('f') else -1}", step.kinds[0]


def _funnel_shift(step):
    count = "({c} & 31)" if "wrap" in step.modifiers else "({c} > 32 ? 32 : {c})"
    both = "((u64){b} << 32 | {a})"
    return f"{both} << {count} >> 32" if "l" in step.modifiers else f"{both} >> {count}", step.kind


def _dot(step):
    width, first = (16, 2 * ("hi" in step.modifiers)) if step.name == "dp2a" else (8, 0)
    ours, theirs = (kind[0] for kind in step.kinds)
    products = (
        f"(s64)({ours}{width})({{A}} >> {width * n}) * ({theirs}8)({{B}} >> {8 * (first + n)})"
        for n in range(32 // width)
    )
    return " + ".join(["{c}", *products]), step.kind


_RULES = {
    "cvt": _convert,
    "set": _compare,
    "setp": _compare,
    "selp": lambda step: ("{C} ? {A} : {B}", unsigned(step.kind)),
    "testp": lambda step: (f"{step.choice(_CLASSES)}({{a}}) != 0", "pred"),
    "shf": _funnel_shift,
    "dp2a": _dot,
    "dp4a": _dot,
}
