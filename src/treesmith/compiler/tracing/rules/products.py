"""Sums of products: dot products, norms and covariances."""

from typing import Any

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.dtypes import check_range, type_of, with_type
from treesmith.compiler.tracing.rules.reductions import length, mean, total
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, as_array


@rule("dot", "matmul", is_method=True)
def dot(tracer: Tracer, a: Any, b: Any) -> Any:
    a, b = as_array(tracer, a), as_array(tracer, b)
    if not a.ndim or not b.ndim:
        return a * b
    product = a * b if b.ndim == 1 else a[..., None] * b
    result = total(tracer, product, axis=-1 if b.ndim == 1 else -2)
    return check_range(tracer, with_type(result, type_of(product)))


rule("inner")(lambda tracer, a, b: dot(tracer, a, tracer.call("T", b)))
rule("vdot")(lambda tracer, a, b: dot(tracer, tracer.call("ravel", a), tracer.call("ravel", b)))
rule("outer")(lambda tracer, a, b: tracer.call("ravel", a)[:, None] * tracer.call("ravel", b))


@rule("norm")
def norm(tracer: Tracer, x: Any, ord: Any = None, axis: Any = None) -> Any:
    x = as_array(tracer, x).astype(float)
    if ord not in (None, 1, 2) or (ord and x.ndim > 1 and axis is None):
        raise Untraceable("this norm is not a sum")
    return total(tracer, abs(x), axis) if ord == 1 else tracer.call("sqrt", total(tracer, x * x, axis))


@rule("cov")
def covariance(
    tracer: Tracer, m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> Any:
    series = [m, y] if y is not None else list(m if rowvar else m.T) if m.ndim == 2 else [m]
    deviations = [values - mean(tracer, values) for values in series]
    ddof = int(not bias) if ddof is None else ddof
    size = tracer.call("maximum", length(tracer, series[0], 0) - ddof, 0)
    return as_array(tracer, [[dot(tracer, a, b) / size for b in deviations] for a in deviations]).squeeze()


@rule("corrcoef")
def correlation(tracer: Tracer, x: Any, y: Any = None, rowvar: bool = True) -> Any:
    matrix = covariance(tracer, x, y, rowvar)
    spreads = tracer.call("sqrt", [matrix[i, i] for i in range(len(matrix))])
    return (matrix / spreads[:, None] / spreads).clip(-1, 1)


@rule("einsum")
def einsum(tracer: Tracer, subscripts: str, *operands: Any) -> Any:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    letters = sorted(set(inputs) - {","})
    kept = list(output) if arrow else [letter for letter in letters if inputs.count(letter) == 1]
    order = kept + [letter for letter in letters if letter not in kept]
    product: Any = True
    for labels, operand in zip(inputs.split(","), operands, strict=True):
        array = as_array(tracer, operand)
        dimensions = [labels.index(letter) for letter in order if letter in labels]
        axes = tuple(array.axes[i] for i in dimensions)
        array = Array(tracer, array.cells.transpose(dimensions), axes, array.integer)
        product = product * array[tuple(slice(None) if letter in labels else None for letter in order)]
    result = total(tracer, product, tuple(range(len(kept), len(order))))
    return check_range(tracer, with_type(result, type_of(product)))
