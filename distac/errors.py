"""The errors that distac reports as a message, with no traceback of its own."""

import difflib
from collections.abc import Iterable


class DistacError(Exception):
    exit_status = 1


class InputError(DistacError, ValueError):
    """Something that the user gave cannot work."""

    exit_status = 2


class RunError(DistacError, RuntimeError):
    """A run failed after it had started."""


class CrashError(RunError):
    """The user's code raised, or its process died. A fresh start might get past it."""


class ServerLost(CrashError):
    """The parameter server's process has died, or is out of reach."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence with the known name that is nearest to a misspelt one, or "" if none is near."""
    spellings = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""
