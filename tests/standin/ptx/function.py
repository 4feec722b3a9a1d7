"""One function as C: its registers, control flow and memory instructions."""

import re

from tests.standin.ptx.arithmetic import arithmetic
from tests.standin.ptx.syntax import Instruction, Variable, bits, c_name, listed, unsigned

_TOKEN = re.compile(r"\s*(?:([{}])|([\w$]+):(?!:)|([^;]+);)")
_ATOMICS = {
    "add": "old + {0}",
    "exch": "{0}",
    "max": "old > {0} ? old : {0}",
    "min": "old < {0} ? old : {0}",
    "cas": "old == {0} ? {1} : old",
    "and": "old & {0}",
    "or": "old | {0}",
    "xor": "old ^ {0}",
}


class Function:
    """Registers and local arrays lie in `R`. `R[0]` is the barrier that the thread waits at."""

    def __init__(self, module, parameters):
        self._module, self._words, self._barriers = module, 2, 0
        self._places = {name: f"(u64)parameters[{at}]" for at, name in enumerate(parameters)}

    def translate(self, name, body, is_kernel):
        statements = [self._token(*token.groups()) for token in _TOKEN.finditer(body)]
        words = self._words + self._words % 2
        yield f"static int {c_name(name)}(u64* saved, void** parameters) {{"
        if self._barriers:
            cases = (f"case {n}: goto barrier{n};" for n in range(1, self._barriers + 1))
            yield f"u64* R = saved; switch (R[0]) {{ {' '.join(cases)} }}"
        else:
            yield f"_Alignas(16) u64 R[{words}];"
        yield from (*statements, "return 0;", "}")
        if is_kernel:
            call = f"launch({c_name(name)}, {words if self._barriers else 0}, extents, parameters)"
            yield f"void launch_{name}(u32* extents, void** parameters) {{ {call}; }}"

    def bits_of(self, operand):
        """C for the bits of a register, a literal or an address."""
        if special := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
            return f"{special[1]}[{'xyz'.index(special[2])}]"
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]{8,16}", operand):
            return f"0x{operand[2:]}ULL"
        if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|\d+)U?", operand):
            return f"({operand.rstrip('U')}ULL)"
        if operand.startswith("!"):
            return f"(!{self.bits_of(operand[1:])})"
        if operand in self._module.addresses:
            return self._module.addresses[operand]
        if operand not in self._places:
            self._places[operand], self._words = f"R[{self._words}]", self._words + 1
        return self._places[operand]

    def read(self, operand, kind, flushes=False):
        if not kind.startswith("f"):
            return f"(({kind}){self.bits_of(operand)})"
        value = f"as_{kind}({self.bits_of(operand)})"
        return f"flushed({value})" if flushes and kind == "f32" else value

    def write(self, operand, kind, value, flushes=False):
        value = f"flushed({value})" if flushes and kind == "f32" else value
        value = f"bits_{kind}({value})" if kind.startswith("f") else f"({kind})({value})"
        return "" if operand == "_" else f"{self.bits_of(operand)} = {value};"

    def _token(self, brace, label, text):
        if text is None:
            return brace or f"{c_name(label)}:;"
        if text.startswith("."):
            return self._directive(text)
        if text.startswith("@"):
            predicate, text = text[1:].split(None, 1)
            return f"if ({self.bits_of(predicate)}) {{ {self._token(None, None, text)} }}"
        step = Instruction.parse(text)
        own = getattr(self, f"_do_{step.name}", None)
        statement = own(step) if own else arithmetic(self, step)
        return statement or f'fail("the PTX instruction {text.split()[0]}");'

    def _directive(self, text):
        if text.startswith(".shared"):
            self._module.share(text)
        elif text.startswith(".local"):
            variable, start = Variable.parse(text), self._words + self._words % 2
            self._places[variable.name], self._words = f"(u64)(R + {start})", start + variable.words
        elif text.startswith(".param"):
            variable = Variable.parse(text)
            self._places[variable.name] = f"(u64){c_name(variable.name)}"
            return f"u64 {c_name(variable.name)}[{variable.words}];"
        return ""

    def _do_ret(self, step):
        return "return 0;"

    def _do_bra(self, step):
        return f"goto {c_name(step.operands[0])};"

    def _do_bar(self, step):
        self._barriers += 1
        return f"{{ R[0] = {self._barriers}; return 1; barrier{self._barriers}:; }}"

    _do_barrier = _do_bar

    def _do_call(self, step):
        operands = [operand.strip("() \n\t") for operand in step.operands]
        result = self.bits_of(operands.pop(0)) if step.operands[0].startswith("(") else "0"
        if operands[0] not in self._module.functions:
            return f'fail("a call of {operands[0]}");'
        places = [result, *map(self.bits_of, listed("".join(operands[1:2])))]
        return f"{c_name(operands[0])}(0, (void*[]){{{', '.join(f'(void*){p}' for p in places)}}});"

    def _pointer(self, step, operand, count, writes):
        base, _, offset = operand.strip("[] ").partition("+")
        address = f"{self.bits_of(base.strip())} + ({offset or 0}LL)"
        if "shared" in step.modifiers:
            return f"(shared + (u32)({address}))"
        if "param" in step.modifiers or "local" in step.modifiers:
            return f"((char*){address})"
        self._module.writes.append(writes)
        site = len(self._module.writes) - 1
        return f"touch((char*){address}, {count * bits(step.kind) // 8}, {site})"

    def _do_ld(self, step):
        targets = listed(step.operands[0].strip("{}"))
        kind = unsigned(step.kind) if step.kind.startswith("f") else step.kind
        loads = (self.write(target, kind, f"at[{n}]") for n, target in enumerate(targets))
        pointer = self._pointer(step, step.operands[1], len(targets), writes=False)
        return f"{{ {kind}* at = (void*){pointer}; {' '.join(loads)} }}"

    def _do_st(self, step):
        values = listed(step.operands[1].strip("{}"))
        stores = (f"at[{n}] = {self.bits_of(value)};" for n, value in enumerate(values))
        pointer = self._pointer(step, step.operands[0], len(values), writes=True)
        return f"{{ {unsigned(step.kind)}* at = (void*){pointer}; {' '.join(stores)} }}"

    def _do_atom(self, step):
        result, address, *values = step.operands
        kind, word = step.kind, unsigned(step.kind)
        merged = step.choice(_ATOMICS).format(*(self.read(value, kind) for value in values))
        return (
            f"{{ {word}* at = (void*){self._pointer(step, address, 1, writes=True)}; "
            f"{self.bits_of('%old')} = *at; __auto_type old = {self.read('%old', kind)}; "
            f"{self.write('%new', kind, merged)} *at = {self.bits_of('%new')}; "
            f"{self.write(result, word, self.bits_of('%old'))} }}"
        )

    def _do_red(self, step):
        return self._do_atom(step._replace(operands=["_", *step.operands]))

    def _do_cvta(self, step):
        sign = "-" if "to" in step.modifiers else "+"
        base = f" {sign} (u64)shared" if "shared" in step.modifiers else ""
        return self.write(step.operands[0], "u64", self.bits_of(step.operands[1]) + base)

    def _do_mov(self, step):
        """Either side may be a list of equal parts, the lowest first."""
        targets, sources = (listed(operand.strip("{}")) for operand in step.operands)
        narrow, wide = (f"u{bits(step.kind) // len(side)}" for side in (sources, targets))
        parts = (
            f"(u64){self.read(s, narrow)} << {n * bits(narrow)}" for n, s in enumerate(sources)
        )
        whole = " | ".join(parts)
        writes = (self.write(t, wide, f"whole >> {n * bits(wide)}") for n, t in enumerate(targets))
        return f"{{ u64 whole = ({whole}){' != 0' * (step.kind == 'pred')}; {' '.join(writes)} }}"
