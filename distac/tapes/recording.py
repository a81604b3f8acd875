"""The operators that a function calls, its backward pass included, and the memory that each reads and writes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from distac.errors import InputError
from distac.tapes.trees import leaves, mapped

_DEPEND_ON_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@dataclass(eq=False)
class Block:
    """Memory that an operator made. It is in use until the operator numbered `last`."""

    bytes: int
    last: float


@dataclass(frozen=True)
class View:
    """Stands for a tensor in a block. Any other tensor, such as a parameter, stands for itself."""

    block: Block
    dtype: torch.dtype
    geometry: tuple[Sequence[int], Sequence[int], int]  # shape, strides and offset


class Call(NamedTuple):
    operator: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Any


class _Recorder(TorchDispatchMode):
    def __init__(self, name: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.name, self.calls, self._blocks = name, list[Call](), dict[StorageWeakRef, Block]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping the compiler would import it, which takes a second

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        from_outside = operator is torch.ops.aten.lift_fresh.default and args[0].ndim
        if from_outside or _DEPEND_ON_VALUES.intersection(operator.tags):
            raise InputError(
                f"{self.name} cannot be @recorded, as {operator} takes values out of tensors or brings them in. "
                "Do that outside, and pass the result as an argument."
            )
        arguments, keywords = self.viewed((args, kwargs or {}))
        result = operator(*args, **kwargs or {})
        new = dict(_storages(result))
        for storage, _ in _storages((args, kwargs)):
            new.pop(storage, None)
        self._blocks |= {storage: Block(size, len(self.calls)) for storage, size in new.items()}
        if new or (operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags):  # else a mere view
            self.calls.append(Call(operator, arguments, keywords, self.viewed(result)))
        return result

    def viewed(self, tree: Any) -> Any:
        def view(tensor: Tensor) -> View | Tensor:
            if not (block := self._blocks.get(StorageWeakRef(tensor.untyped_storage()))):
                return tensor
            block.last = len(self.calls)
            return View(block, tensor.dtype, (tensor.shape, tensor.stride(), int(tensor.storage_offset())))

        return mapped(Tensor, view, tree)


def _storages(tree: Any) -> Iterator[tuple[StorageWeakRef, int]]:
    for storage in map(Tensor.untyped_storage, leaves(Tensor, tree)):
        yield StorageWeakRef(storage), storage.nbytes()


def record(name: str, function: Callable[[], Any]) -> tuple[list[Call], Any]:
    """Call a function. Returns its calls and its result, with views in place of the tensors that it made."""
    with _Recorder(name) as recorder:
        result = function()
    return recorder.calls, recorder.viewed(result)
