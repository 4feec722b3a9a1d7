"""Scalars, vectors and pointers whose operators write LLVM instructions."""

import struct
from collections.abc import Sequence
from typing import Any, Union

import numpy as np

DType = np.dtype[Any]
Int = Union[int, "Value"]
Number = Union[float, np.generic, "Value"]

BOOL, INT32, INT64, FLOAT32 = map(np.dtype, (bool, np.int32, np.int64, np.float32))
SCALAR_TYPES = {
    BOOL: "i1",
    FLOAT32: "float",
    np.dtype(np.float64): "double",
    **{np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)},
}
_BYTE = np.dtype(np.uint8)
_COMPARISONS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


def type_name(dtype: DType, lanes: int = 1) -> str:
    return SCALAR_TYPES[dtype] if lanes == 1 else f"<{lanes} x {SCALAR_TYPES[dtype]}>"


class Code:
    """The instructions of one function, and the declarations that they need."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}

    def assign(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def value(self, instruction: str, dtype: DType, lanes: int = 1) -> "Value":
        return Value(self, self.assign(instruction), dtype, lanes)

    def constant(self, number: Any, dtype: Any = INT64, lanes: int = 1) -> "Value":
        """One number in every lane, or a list with a number for each."""
        dtype = np.dtype(dtype)
        if lanes == 1:
            return Value(
                self, _literal(number[0] if type(number) is list else number, dtype), dtype
            )
        kind = SCALAR_TYPES[dtype]
        if type(number) is not list:
            return Value(self, f"splat ({kind} {_literal(number, dtype)})", dtype, lanes)
        items = ", ".join(f"{kind} {_literal(each, dtype)}" for each in number)
        return Value(self, f"<{items}>", dtype, lanes)

    def alike(self, *operands: Number) -> list["Value"]:
        """Numbers get the dtype of the values among them, and scalars fill vectors."""
        values = [each for each in operands if isinstance(each, Value)]
        dtype = values[0].dtype if values else INT64
        lanes = max((value.lanes for value in values), default=1)
        if any(value.dtype != dtype for value in values):
            raise TypeError(f"operands differ in dtype: {[value.type for value in values]}")
        return [
            each.splat(lanes) if isinstance(each, Value) else self.constant(each, dtype, lanes)
            for each in operands
        ]

    def call(self, result: str, function: str, *arguments: "Value | Pointer") -> str:
        """Call an intrinsic, or a function of this process, by name."""
        self.declarations[
            f"declare {result} @{function}({', '.join(a.type for a in arguments)})"
        ] = None
        text = f"call {result} @{function}({', '.join(map(str, arguments))})"
        if result == "void":
            self.lines.append(text)
            return ""
        return self.assign(text)

    def intrinsic(self, name: str, *operands: Number) -> "Value":
        """One like `sqrt` or `smin`, whose operands and result have one type."""
        first, *_ = values = self.alike(*operands)
        result = self.call(first.type, f"llvm.{name}.{first.suffix}", *values)
        return Value(self, result, first.dtype, first.lanes)


def _literal(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":  # LLVM takes a float as the bits of the double that equals it
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    if dtype.kind == "b":
        return "true" if number else "false"
    half = 1 << 8 * dtype.itemsize - 1
    return str((int(number) + half) % (2 * half) - half)


def _operator(on_floats: str, on_ints: str, swapped: bool = False, unit: int | None = None) -> Any:
    def apply(self: "Value", other: Number) -> "Value":
        is_float = self.dtype.kind == "f"
        if type(other) is int and other == unit and not is_float:
            return self
        a, b = self.code.alike(other, self) if swapped else self.code.alike(self, other)
        return a.like(f"{on_floats if is_float else on_ints} {a}, {b.name}")

    return apply


def _comparison(name: str) -> Any:
    def compare(self: "Value", other: Number) -> "Value":
        a, b = self.code.alike(self, other)
        sign = "" if name in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
        test = f"fcmp {_COMPARISONS[name]}" if a.dtype.kind == "f" else f"icmp {sign}{name}"
        return self.code.value(f"{test} {a}, {b.name}", BOOL, a.lanes)

    return compare


class Value:
    """A scalar, or a vector of `lanes`. `//`, `%` and `>>` take no negative numbers."""

    __slots__ = "code", "dtype", "lanes", "name", "type"
    __array_ufunc__ = None

    def __init__(self, code: Code, name: str, dtype: DType, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a value is known only at run time: use `when` or `select`")

    @property
    def is_constant(self) -> bool:
        return not self.name.startswith("%")

    @property
    def suffix(self) -> str:
        """The type as it appears in the names of intrinsics."""
        scalar = f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else type_name(self.dtype)
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def like(self, instruction: str) -> "Value":
        return self.code.value(instruction, self.dtype, self.lanes)

    __add__, __radd__ = _operator("fadd", "add", unit=0), _operator("fadd", "add", True, unit=0)
    __sub__, __rsub__ = _operator("fsub", "sub", unit=0), _operator("fsub", "sub", True)
    __mul__, __rmul__ = _operator("fmul", "mul", unit=1), _operator("fmul", "mul", True, unit=1)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", True)
    __floordiv__, __rfloordiv__ = _operator("", "udiv", unit=1), _operator("", "udiv", True)
    __mod__, __rmod__ = _operator("", "urem"), _operator("", "urem", True)
    __and__ = __rand__ = _operator("", "and")
    __or__ = __ror__ = _operator("", "or")
    __xor__ = __rxor__ = _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    equals, differs = _comparison("eq"), _comparison("ne")

    def __neg__(self) -> "Value":
        return self.like(
            f"fneg {self}"
            if self.dtype.kind == "f"
            else f"sub {self.type} zeroinitializer, {self.name}"
        )

    def __invert__(self) -> "Value":
        return self.like(f"xor {self}, {self.code.constant(-1, self.dtype, self.lanes).name}")

    def splat(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        vector = type_name(self.dtype, lanes)
        if self.is_constant:
            return Value(self.code, f"splat ({self})", self.dtype, lanes)
        first = self.code.assign(f"insertelement {vector} poison, {self}, i32 0")
        spread = f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.code.value(spread, self.dtype, lanes)

    def lane(self, index: Int) -> "Value":
        if self.lanes == 1:
            return self
        return self.code.value(f"extractelement {self}, {self.code.alike(index)[0]}", self.dtype)

    def with_lane(self, index: int, scalar: "Value") -> "Value":
        return self.like(f"insertelement {self}, {scalar}, i32 {index}")

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """The lanes `picks` of this vector followed by `other`."""
        if len(picks) == 1 and other is None:
            return self.lane(picks[0])
        order = self.code.constant(list(picks), INT32, len(picks))
        second = f"{self.type} poison" if other is None else other
        return self.code.value(f"shufflevector {self}, {second}, {order}", self.dtype, len(picks))

    def astype(self, dtype: Any) -> "Value":
        """NumPy's conversion."""
        source, dtype = self.dtype, np.dtype(dtype)
        if dtype == source:
            return self
        if dtype.kind == "b":
            nonzero: Value = self.differs(0)
            return nonzero
        if source.kind == "f" and dtype.kind == "f":
            name = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
        elif source.kind == "f":
            return self._truncated(dtype)
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "b" or dtype.itemsize > source.itemsize:
            name = "sext" if source.kind == "i" else "zext"
        else:
            name = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
        return self.converted(name, dtype)

    def _truncated(self, dtype: DType) -> "Value":
        """What does not fit gives the CPU's own answer, as it does in NumPy."""
        wide = INT32 if dtype.itemsize < 4 or dtype == INT32 else INT64
        whole = self.converted("fptosi", wide)
        return whole.like(f"freeze {whole}").astype(dtype)

    def converted(self, instruction: str, dtype: Any) -> "Value":
        dtype = np.dtype(dtype)
        text = f"{instruction} {self} to {type_name(dtype, self.lanes)}"
        return self.code.value(text, dtype, self.lanes)

    def view(self, dtype: Any) -> "Value":
        return self.converted("bitcast", dtype)


class Pointer:
    """Offsets count elements. Lanes that a `mask` leaves out touch no memory, and load as zero."""

    __slots__ = "code", "dtype", "name"
    type = "ptr"

    def __init__(self, code: Code, name: str, dtype: DType) -> None:
        self.code, self.name, self.dtype = code, name, dtype

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def view(self, dtype: Any) -> "Pointer":
        return Pointer(self.code, self.name, np.dtype(dtype))

    def __add__(self, offset: Int) -> "Pointer":
        if type(offset) is int and not offset:
            return self
        index = offset if isinstance(offset, Value) else f"i64 {offset}"
        text = f"getelementptr i{8 * self.dtype.itemsize}, {self}, {index}"
        return Pointer(self.code, self.code.assign(text), self.dtype)

    def __getitem__(self, offset: Int) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Int, value: Number) -> None:
        (self + offset).store(value)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        code, dtype = self.code, self.dtype
        if dtype == BOOL:
            return self.view(_BYTE).load(lanes, mask).astype(BOOL)
        if mask is None:
            return code.value(f"load {type_name(dtype, lanes)}, {self}, align 1", dtype, lanes)
        zero, align = code.constant(0, dtype, lanes), code.constant(1, INT32)
        loaded = code.call(zero.type, f"llvm.masked.load.{zero.suffix}.p0", self, align, mask, zero)
        return Value(code, loaded, dtype, lanes)

    def store(self, value: Number, mask: Value | None = None) -> None:
        code = self.code
        value = value if isinstance(value, Value) else code.constant(value, self.dtype)
        if value.dtype != self.dtype:
            raise TypeError(f"cannot store {value.type} as {self.dtype}")
        value = value.astype(_BYTE) if value.dtype == BOOL else value
        if mask is None:
            code.lines.append(f"store {value}, {self}, align 1")
        else:
            align = code.constant(1, INT32)
            code.call("void", f"llvm.masked.store.{value.suffix}.p0", value, self, align, mask)

    def prefetch(self) -> None:
        options = (self.code.constant(option, INT32) for option in (0, 3, 1))  # read, keep, data
        self.code.call("void", "llvm.prefetch.p0", self, *options)
