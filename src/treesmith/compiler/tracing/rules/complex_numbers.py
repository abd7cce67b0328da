"""Complex numbers, as a real and an imaginary part. Statistics of angles are written with them."""

import math
from typing import Any

import numpy as np

from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, Wrapping

# The functions that work on the two parts separately, given real numbers as their other arguments.
_LINEAR = {
    "sum",
    "python.sum",
    "mean",
    "average",
    "negative",
    "positive",
    "getitem",
    "asarray",
    "array",
    "copy",
}
_OF_SHAPE = {"python.len", "shape", "size", "ndim"}


class Complex(Wrapping):
    def __init__(self, tracer: Tracer, real: Any, imag: Any) -> None:
        self.tracer = tracer
        self.real = real
        self.imag = imag

    @classmethod
    def of(cls, tracer: Tracer, value: Any) -> "Complex":
        if isinstance(value, Complex):
            return value
        value = value.unwrapped() if isinstance(value, Wrapping) else value
        return cls(tracer, value.real, value.imag) if is_complex(value) else cls(tracer, value, 0)

    def unwrapped(self) -> Array:
        raise self.tracer.refusal("this use of complex numbers is not compiled")

    def __getitem__(self, key: Any) -> Any:
        return self.intercept("getitem", (self, key), {})

    def conjugate(self) -> "Complex":
        return Complex(self.tracer, self.real, -self.imag)

    conj = conjugate

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        tracer, call = self.tracer, self.tracer.call
        if name in _OF_SHAPE:
            return call(name, self.real)
        if name in _LINEAR and args[0] is self:
            return Complex(
                tracer, *(call(name, part, *args[1:], **options) for part in (self.real, self.imag))
            )
        if name in ("dot", "matmul") and not options:
            return call("sum", call("multiply", *args))
        parts = None if options else self._parts_of(name, *(Complex.of(tracer, x) for x in args))
        if parts is None:
            return super().intercept(name, args, options)
        if not isinstance(parts, tuple):
            return parts
        return Complex(tracer, call("spread", parts[0], parts[1]), call("spread", parts[1], parts[0]))

    def _parts_of(self, name: str, a: "Complex", b: "Complex | None" = None) -> Any:
        """A function's real result, or the two parts of its complex one. None if it is not known."""
        call = self.tracer.call
        if b is None:
            if name == "exp":
                size = call("exp", a.real)
                return _times(size, call("cos", a.imag)), _times(size, call("sin", a.imag))
            if name in ("absolute", "angle"):
                return (
                    call("hypot", a.real, a.imag) if name == "absolute" else call("arctan2", a.imag, a.real)
                )
            return {"real": a.real, "imag": a.imag, "conjugate": (a.real, -a.imag)}.get(name)
        if name in ("add", "subtract"):
            return call(name, a.real, b.real), call(name, a.imag, b.imag)
        if name == "multiply":
            real = _times(a.real, b.real) - _times(a.imag, b.imag)
            return real, _times(a.real, b.imag) + _times(a.imag, b.real)
        if name == "divide":
            top, bottom = (
                (a, b.real)
                if _is_zero(b.imag)
                else (call("multiply", a, b.conjugate()), b.real**2 + b.imag**2)
            )
            return top.real / bottom, top.imag / bottom
        return None


def is_complex(value: Any) -> bool:
    return isinstance(value, complex) or (isinstance(value, np.ndarray) and value.dtype.kind == "c")


def _is_zero(value: Any) -> bool:
    if isinstance(value, Array):
        return all(cell is value.tracer.graph.zero for cell in value.cells.flat)
    return isinstance(value, int | float) and value == 0


def _times(a: Any, b: Any) -> Any:
    return 0.0 if _is_zero(a) or _is_zero(b) else a * b


rule("python.complex")(lambda tracer, real, imag=0.0: Complex(tracer, real, imag))


@rule("arctan2", "math.atan2")
def angle_of(tracer: Tracer, y: Any, x: Any) -> Any:
    call = tracer.call
    half_turn = call("where", call("less", y, 0), -math.pi, math.pi)
    turned = call("arctan", call("divide", y, x)) + call("where", call("less", x, 0), half_turn, 0.0)
    return call("where", call("equal", x, 0), call("sign", y) * (math.pi / 2), turned)
