import contextlib
import socket

import numpy as np
import pytest

from distac.runtime.links import Line
from distac.runtime.shelf import LARGE_BYTES, Shelf


def test_a_slot_stands_still_until_each_reader_is_released_and_files_do_not_pile_up(tmp_path):
    writer, reader = Shelf(tmp_path), Shelf(tmp_path)

    def send(value, readers, size=LARGE_BYTES + 1):
        packed = writer.pack({"bytes": np.full(size, value, np.uint8), "floats": np.full(size, value)}, readers)
        assert len(packed) < 1000
        return reader.unpack(packed)

    first = send(1, "ab")
    writer.release("a")
    for value in range(2, 30):
        latest = send(value, "a", LARGE_BYTES * value)
        writer.release("a")
    assert [set(array.tolist()) for message in (first, latest) for array in message.values()] == [{1}, {1}, {29}, {29}]
    assert first["floats"].flags.aligned
    assert len(list(tmp_path.iterdir())) == 2
    reader.remove()
    assert (list(tmp_path.iterdir()), latest["floats"].sum()) == ([], 29 * 29 * LARGE_BYTES)


def test_a_line_keeps_messages_apart_and_refuses_a_cut_one():
    near, far = socket.socketpair()
    with contextlib.closing(Line(near)) as sender, contextlib.closing(Line(far)) as reader:
        for message in (messages := [b"", b"short", bytes(50_000)]):
            sender.send(message)
        near.sendall((10).to_bytes(8) + b"cut")
        sender.close()
        assert [reader.receive() for _ in messages] == messages
        with pytest.raises(EOFError):
            reader.receive()
