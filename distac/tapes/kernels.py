"""How a tape makes each call: by NumPy, whose cost per call is a fraction of torch's, or else by torch itself.

A kernel takes the result's array and the operator's arguments. It returns its steps, or None to leave it to torch.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distac.tapes.recording import Call
from distac.tapes.trees import leaves, mapped

Array = NDArray[Any]
Steps = list[Callable[[], Any]]
Kernel = Callable[..., Steps | None]

_SMALL = 2**13  # elements; above this, one of torch's passes beats several of NumPy's
_LARGE_PRODUCT = 2**22  # multiplications, from which the cost of a call to torch is small
_WIDE = 128  # and below this width, NumPy is as quick at any size
# torch's own products do not use an AMD processor's AVX-512, and oneDNN's do. Without it, torch's are the quicker.
_ONE_DNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_SLOW_TANH = torch.backends.cpu.get_cpu_capability() == "AVX2"  # NumPy's and torch's take twice as long as a sigmoid
KERNELS: dict[str, Kernel] = {}


def steps_for(call: Call) -> Steps:
    kernel = KERNELS.get(call.operator.overloadpacket.__name__.removesuffix("_"))
    if kernel and all(each.numel() and each.dtype is not torch.bfloat16 for each in leaves(Tensor, call)):
        out, arguments, keywords = mapped(Tensor, Tensor.numpy, (call.result, call.arguments, call.keywords))
        if (steps := kernel(out, *arguments, **keywords)) is not None:
            return steps
    return [_by_torch(call)]


def _by_torch(call: Call) -> Callable[[], Any]:
    function, arguments, keywords, result = call
    if function._schema.is_mutable:
        return partial(function, *arguments, **keywords)
    if function in (torch.ops.aten.clone.default, torch.ops.aten._to_copy.default):
        return partial(result.copy_, arguments[0])
    takes = [(each.name, each.type) for each in function._schema.arguments]
    for name in function.overloadpacket.overloads() if isinstance(result, Tensor) else ():
        variant = getattr(function.overloadpacket, name)
        *rest, last = variant._schema.arguments
        writes_directly = last.is_out and torch.Tag.generated not in variant.tags
        if writes_directly and [(each.name, each.type) for each in rest] == takes:
            return partial(variant, *arguments, **keywords, **{last.name: result})

    def call_and_copy() -> None:
        found = function(*arguments, **keywords)
        for kept, value in [(result, found)] if isinstance(result, Tensor) else zip(result, found, strict=True):
            if kept is not None:
                kept.copy_(value)

    return call_and_copy


def _kernel(*names: str, small_only: bool = False) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        def if_small(out: Array, *arguments: Any, **keywords: Any) -> Steps | None:
            return kernel(out, *arguments, **keywords) if out.size <= _SMALL else None

        KERNELS.update(dict.fromkeys(names, if_small if small_only else kernel))
        return kernel

    return register


def _apply(ufunc: np.ufunc, out: Array, *operands: Any) -> Callable[[], Any]:
    """NumPy's quick path takes only arrays, each of the result's shape or of none, so they are made so now."""

    def fitted(x: Any) -> Any:
        if np.isscalar(x):
            return np.array(x, out.dtype) if out.dtype.kind == "f" else x
        return x.reshape(out.shape, copy=False) if x.size == out.size else x

    if ufunc in (np.maximum, np.minimum):  # these want `out` by name, which costs more
        return partial(ufunc, *map(fitted, operands), out=out)
    return partial(ufunc, *map(fitted, operands), out)


def _copy(out: Array, source: Any) -> Callable[[], Any]:
    return partial(operator.setitem, out, ..., source)


# Element by element


def _ufunc(ufunc: np.ufunc, out: Array, *operands: Any, alpha: float = 1, rounding_mode: Any = None) -> Steps | None:
    plain = alpha == 1 and rounding_mode is None and len(operands) == ufunc.nin
    return [_apply(ufunc, out, *operands)] if plain else None


_UFUNCS = """add:add sub:subtract mul:multiply div:divide neg:negative exp:exp log:log sqrt:sqrt abs:absolute
    minimum:minimum eq:equal ne:not_equal gt:greater ge:greater_equal lt:less le:less_equal logical_and:logical_and"""
KERNELS |= {name: partial(_ufunc, getattr(np, same)) for name, same in (pair.split(":") for pair in _UFUNCS.split())}


@_kernel("rsub")
def _rsub(out: Array, x: Array, other: Any, alpha: float = 1) -> Steps | None:
    return _ufunc(np.subtract, out, other, x, alpha=alpha)


@_kernel("pow")
def _pow(out: Array, x: Any, exponent: Any) -> Steps | None:
    if not np.isscalar(exponent) or exponent not in (1, 2):
        return None
    return [_copy(out, x) if exponent == 1 else _apply(np.square, out, x)]


@_kernel("clamp", small_only=True)
def _clamp(out: Array, x: Array, min: Any = None, max: Any = None) -> Steps:
    steps = [] if min is None else [_apply(np.maximum, out, x, min)]
    return steps + ([] if max is None else [_apply(np.minimum, out, out if steps else x, max)])


@_kernel("relu", small_only=True)
def _relu(out: Array, x: Array) -> Steps:
    return [_apply(np.maximum, out, x, np.zeros_like(x))]  # quicker than against one zero


@_kernel("threshold_backward", small_only=True)
def _relu_backward(out: Array, gradient: Array, y: Array, threshold: float) -> Steps:
    return [_apply(np.greater, out, y, threshold), _apply(np.multiply, out, out, gradient)]


@_kernel("tanh")
def _tanh(out: Array, x: Array) -> Steps:
    if not _SLOW_TANH or out.size < _SMALL:
        return [_apply(np.tanh, out, x)]
    sigmoid = torch.from_numpy(out).sigmoid_  # tanh(x) = 2 sigmoid(2x) - 1, to within 2e-7
    return [_apply(np.add, out, x, x), sigmoid, _apply(np.add, out, out, out), _apply(np.subtract, out, out, 1)]


@_kernel("tanh_backward", small_only=True)
def _tanh_backward(out: Array, gradient: Array, y: Array) -> Steps:
    return [_apply(np.square, out, y), _apply(np.subtract, out, 1, out), _apply(np.multiply, out, out, gradient)]


@_kernel("addcmul", small_only=True)
def _addcmul(out: Array, x: Array, left: Array, right: Array, value: float = 1) -> Steps | None:
    product = np.empty_like(out)
    return [_apply(np.multiply, product, left, right), _apply(np.add, out, x, product)] if value == 1 else None


@_kernel("where", small_only=True)
def _where(out: Array, condition: Array, chosen: Array, other: Array) -> Steps:
    return [_copy(out, other), partial(np.copyto, out, chosen, where=condition)]


@_kernel("masked_fill", small_only=True)
def _masked_fill(out: Array, x: Array, mask: Array, value: Any) -> Steps:
    return [_copy(out, x), partial(np.copyto, out, value, "unsafe", mask)]


# Products and sums


@_kernel("mm")
def _mm(out: Array, left: Array, right: Array, bias: Array | None = None) -> Steps | None:
    if left.size * right.shape[1] < _LARGE_PRODUCT or min(right.shape) < _WIDE:
        return [partial(left.dot, right, out), *([] if bias is None else [_apply(np.add, out, out, bias)])]
    if not _ONE_DNN:
        return None
    linear = torch.ops.mkldnn._linear_pointwise.default  # which torch's compiler uses for a linear layer
    tensors = [x if x is None else torch.from_numpy(x) for x in (left, right.T, bias)]
    kept = torch.from_numpy(out)
    return [lambda: kept.copy_(linear(*tensors, "none", [], ""))]


@_kernel("addmm")
def _addmm(out: Array, bias: Array, left: Array, right: Array, **scales: float) -> Steps | None:
    return None if scales or bias.ndim != 1 or np.may_share_memory(out, bias) else _mm(out, left, right, bias)


def _reduced(out: Array, x: Array, dim: Sequence[int] | None) -> tuple[tuple[int, ...], Array]:
    """The axes, in order, and a view of the result that has them, with length 1."""
    axes = sorted(axis % max(x.ndim, 1) for axis in dim or range(x.ndim))
    shape = [1 if axis in axes else side for axis, side in enumerate(x.shape)]
    return tuple(axes[: x.ndim]), out.reshape(shape, copy=False)


def _sum(
    out: Array, x: Array, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, mean: bool
) -> Steps | None:
    if x.dtype != out.dtype:
        return None
    (axes, kept), count = _reduced(out, x, dim), x.size // out.size
    if count == 1:
        return [_copy(kept, x)]
    if x.flags.c_contiguous and out.flags.c_contiguous:  # a product with ones is the quickest sum
        weights, flat = np.full(count, 1 / count if mean else 1, x.dtype), out.reshape(-1)
        if math.prod(x.shape[: axes[-1] + 1]) == count:
            return [partial(weights.dot, x.reshape(count, -1), flat)]
        if math.prod(x.shape[axes[0] :]) == count:
            return [partial(x.reshape(-1, count).dot, weights, flat)]
    return [partial(np.add.reduce, x, axes, None, kept, True), *[_apply(np.divide, out, out, count)] * mean]


KERNELS |= {"sum": partial(_sum, mean=False), "mean": partial(_sum, mean=True)}


@_kernel("amin")
def _amin(out: Array, x: Array, dim: Any = None, keepdim: bool = False) -> Steps:
    axes, kept = _reduced(out, x, dim)
    return [partial(np.minimum.reduce, x, axes, None, kept, True)]


@_kernel("argmax")
def _argmax(out: Array, x: Array, dim: int | None = None, keepdim: bool = False) -> Steps:
    return [partial(x.argmax, dim, out, keepdims=True) if keepdim else partial(x.argmax, dim, out)]


@_kernel("_log_softmax", small_only=True)
def _log_softmax(out: Array, x: Array, dim: int, _: bool) -> Steps:
    line, powers = np.empty_like(out.take([0], dim)), np.empty_like(out)
    return [
        _copy(out, x),
        partial(np.maximum.reduce, out, dim, None, line, True),
        _apply(np.subtract, out, out, line),
        _apply(np.exp, powers, out),
        *_sum(line, powers, [dim], mean=False),  # type: ignore[misc]
        _apply(np.log, line, line),
        _apply(np.subtract, out, out, line),
    ]


@_kernel("_log_softmax_backward_data", small_only=True)
def _log_softmax_backward(out: Array, gradient: Array, y: Array, dim: int, _: Any) -> Steps:
    line = np.empty_like(out.take([0], dim))
    return [
        *_sum(line, gradient, [dim], mean=False),  # type: ignore[misc]
        _apply(np.exp, out, y),
        _apply(np.multiply, out, out, line),
        _apply(np.subtract, out, gradient, out),
    ]


# Making and moving


@_kernel("clone", "_to_copy", small_only=True)
def _clone(out: Array, x: Array, **_: Any) -> Steps:
    return [_copy(out, x)]


@_kernel("copy", "fill")
def _overwrite(out: Array, _: Array, source: Any, non_blocking: bool = False) -> Steps:
    return [_copy(out, source)]


@_kernel("zero", "zeros", "zeros_like", "new_zeros")
def _zeros(out: Array, *_: Any, **__: Any) -> Steps:
    return [partial(out.fill, 0)]


@_kernel("ones_like")
def _ones(out: Array, *_: Any, **__: Any) -> Steps:
    return [partial(out.fill, 1)]


@_kernel("scalar_tensor")
def _scalar(out: Array, value: Any, **_: Any) -> Steps:
    return [partial(out.fill, value)]


def _along(x: Array, dim: int, index: Any) -> Array:
    part: Array = x[(*[slice(None)] * (dim % x.ndim), index, ...)]
    return part


@_kernel("cat")
def _cat(out: Array, pieces: list[Array], dim: int = 0) -> Steps:
    places = np.split(out, np.cumsum([piece.shape[dim] for piece in pieces[:-1]], dtype=int), dim)
    return list(map(_copy, places, pieces))


@_kernel("stack")
def _stack(out: Array, pieces: list[Array], dim: int = 0) -> Steps:
    return [_copy(_along(out, dim, place), piece) for place, piece in enumerate(pieces)]


@_kernel("roll")
def _roll(out: Array, x: Array, shifts: list[int], dims: Sequence[int] = ()) -> Steps | None:
    return _cat(out, np.split(x, [-shifts[0] % x.shape[dims[0]]], dims[0])[::-1], dims[0]) if len(dims) == 1 else None


@_kernel("select_backward")
def _select_backward(out: Array, gradient: Array, _: Any, dim: int, index: int) -> Steps:
    return [partial(out.fill, 0), _copy(_along(out, dim, index), gradient)]


@_kernel("slice_backward")
def _slice_backward(out: Array, gradient: Array, _: Any, dim: int, *bounds: int) -> Steps:
    return [partial(out.fill, 0), _copy(_along(out, dim, slice(*bounds)), gradient)]


@_kernel("index_select")
def _index_select(out: Array, x: Array, dim: int, index: Array) -> Steps:
    return [partial(x.take, index, dim, out)]


@_kernel("index_copy")
def _index_copy(out: Array, x: Array, dim: int, index: Array, source: Array) -> Steps | None:
    return [_copy(out, x), partial(operator.setitem, out, index, source)] if dim == 0 else None


def _places(x: Array, dim: int, index: Array) -> tuple[Array, Array, Steps] | None:
    """An array's memory as a line, and the steps that find there the elements which `gather` means by the index."""
    line = x.transpose(np.argsort(x.strides)[::-1])
    if not line.flags.c_contiguous:
        return None
    strides = [stride // x.itemsize for stride in x.strides]
    step, strides[dim] = strides[dim], 0
    starts, places = np.tensordot(strides, np.indices(index.shape), 1), np.empty(index.shape, np.int64)
    return line.reshape(-1), places, [_apply(np.multiply, places, index, step), _apply(np.add, places, places, starts)]


@_kernel("gather")
def _gather(out: Array, x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Steps | None:
    if not (found := _places(x, dim, index)):
        return None
    line, places, steps = found
    return [*steps, partial(line.take, places, None, out)]


@_kernel("scatter_add")
def _scatter_add(out: Array, x: Array, dim: int, index: Array, source: Array) -> Steps | None:
    if index.shape != source.shape or not (found := _places(out, dim, index)):
        return None
    line, places, steps = found
    values = np.empty(source.shape, source.dtype)
    return [_copy(out, x), _copy(values, source), *steps, partial(np.add.at, line, places.ravel(), values.ravel())]
