"""What an environment prints in a worker, from Python or from native code, kept apart from Ray's own messages."""

import codecs
import mmap
import os
import re
import sys
import tempfile

_RAYS_MARKERS = re.compile(r"^:(actor_name|task_name|job_id|task_attempt_\w+):.*\n", re.MULTILINE)


class Capture:
    """Send a standard stream to a file. A pipe could fill while native code holds the interpreter's lock."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  # it lasts as long as the process
        self._read = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        descriptor = {"stdout": 1, "stderr": 2}[name]
        os.dup2(self._file.fileno(), descriptor)
        self._stream = os.fdopen(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)
        setattr(sys, name, self._stream)

    def take(self) -> str:
        """What has been written since the last call."""
        self._stream.flush()
        start, self._read = self._read, os.fstat(self._file.fileno()).st_size
        if self._read == start:
            return ""
        with mmap.mmap(self._file.fileno(), self._read, access=mmap.ACCESS_READ) as written:  # moves no file offset
            return _RAYS_MARKERS.sub("", self._decoder.decode(written[start:]))
