"""How many threads compute."""

import contextlib

import threadpoolctl
import torch


def use_threads(count: int) -> contextlib.ExitStack:
    """In torch and in NumPy. Leaving the result as a block undoes it."""
    undo = contextlib.ExitStack()
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    undo.enter_context(threadpoolctl.threadpool_limits(count, "blas"))
    torch.set_num_threads(count)
    return undo
