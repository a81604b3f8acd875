"""How many threads compute. Leaving a function's result as a block undoes it."""

import contextlib

import threadpoolctl
import torch


def use_threads(count: int) -> contextlib.ExitStack:
    """In torch and in NumPy."""
    undo = use_torch_threads(count)
    undo.enter_context(threadpoolctl.threadpool_limits(count, "blas"))
    return undo


def use_torch_threads(count: int) -> contextlib.ExitStack:
    """For the calling thread's large operations. NumPy's threads would only spin against these."""
    undo = contextlib.ExitStack()
    if count != (before := torch.get_num_threads()):
        undo.callback(torch.set_num_threads, before)
        torch.set_num_threads(count)
    return undo
