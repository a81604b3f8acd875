"""Matrix products on a CPU, each by the library that is quickest at its size.

torch's own go through MKL, which costs more per call than NumPy, and on AMD processors runs at half oneDNN's speed.
"""

import contextlib

import numpy as np
import threadpoolctl
import torch

from distac.errors import InputError
from distac.experience.rollout import Array

_LARGE = 2**22  # multiplications, from which oneDNN's cost per call is small
_WIDE = 128  # and below this width, NumPy is as quick at any size
_ONE_DNN = torch.backends.mkldnn.is_available()


def product(left: Array, right: Array, bfloat16: bool = False) -> Array:
    """left @ right, as a new float32 array. Only a large one gains from bfloat16, so only that is rounded to it."""
    result: Array
    if not _ONE_DNN or left.size * right.shape[1] < _LARGE or min(right.shape) < _WIDE:
        result = np.dot(left, right)
    elif bfloat16:
        result = torch.from_numpy(left).bfloat16().mm(torch.from_numpy(right).bfloat16()).float().numpy()
    else:  # the operator that torch's compiler uses for a linear layer
        inputs, weight = torch.from_numpy(left), torch.from_numpy(right.T)
        result = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, None, "none", [], "").numpy()
    return result


def require_bfloat16(device: str) -> None:
    if not (
        torch.cuda.is_bf16_supported()
        if device == "cuda"
        else _ONE_DNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    ):
        raise InputError(f"This {'GPU' if device == 'cuda' else 'processor'} has no bfloat16. Use --precision float32.")


def use_threads(count: int) -> contextlib.ExitStack:
    """In torch and in NumPy. Leaving the result as a block undoes it."""
    undo = contextlib.ExitStack()
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    undo.enter_context(threadpoolctl.threadpool_limits(count, "blas"))
    torch.set_num_threads(count)
    return undo
