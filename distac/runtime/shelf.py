"""Large arrays between processes of one node: written once to a mapped file, and read there in place.

The socket then carries only the rest of the message, and where the arrays lie.
"""

import mmap
import os
import pickle
import tempfile
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

LARGE_BYTES = 2**17  # below this, the socket's two copies cost less than the bookkeeping
_ALIGNMENT = 64
_SHELVED = b"@"  # a pickle starts with another byte


class Slot:
    def __init__(self, folder: Path, size: int) -> None:
        descriptor, self.path = tempfile.mkstemp(dir=folder)
        with os.fdopen(descriptor, "r+b") as file:
            file.write(bytes(size))  # so that a full disk is an error here, and not a crash later
            file.flush()
            self.memory = mmap.mmap(descriptor, size)
        self.readers: set[Hashable] = set()


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._slots: list[Slot] = []  # the ones that this process writes
        self._mapped: dict[str, memoryview] = {}  # the other side's

    def pack(self, message: Any, readers: Iterable[Hashable]) -> bytes:
        """Its slot is not written again until each of the readers is released."""
        large: list[memoryview] = []

        def in_band(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= LARGE_BYTES:
                large.append(raw)
            return raw.nbytes < LARGE_BYTES

        rest = pickle.dumps(message, protocol=5, buffer_callback=in_band)
        if not large:
            return rest
        spans, end = [], 0
        for raw in large:
            spans.append((start := end + -end % _ALIGNMENT, end := start + raw.nbytes))
        slot = self._free_slot(end)
        slot.readers.update(readers)
        for raw, (start, stop) in zip(large, spans, strict=True):
            slot.memory[start:stop] = raw
        return _SHELVED + pickle.dumps((slot.path, spans, rest))

    def unpack(self, packed: bytes) -> Any:
        if not packed.startswith(_SHELVED):
            return pickle.loads(packed)
        path, spans, rest = pickle.loads(packed[1:])
        if path not in self._mapped:
            self._mapped = {other: view for other, view in self._mapped.items() if Path(other).exists()}
            with Path(path).open("r+b") as file:
                self._mapped[path] = memoryview(mmap.mmap(file.fileno(), 0))
        return pickle.loads(rest, buffers=[self._mapped[path][start:stop] for start, stop in spans])

    def release(self, reader: Hashable) -> None:
        for slot in self._slots:
            slot.readers.discard(reader)

    def remove(self) -> None:
        """Remove the files that this shelf has read. What has been unpacked from them stays whole."""
        for path in self._mapped:
            Path(path).unlink(missing_ok=True)

    def _free_slot(self, size: int) -> Slot:
        for slot in [slot for slot in self._slots if not slot.readers]:
            if len(slot.memory) >= size:
                return slot
            self._slots.remove(slot)
            Path(slot.path).unlink(missing_ok=True)
        self._slots.append(Slot(self._folder, size + size // 8))  # rollouts vary a little in size
        return self._slots[-1]
