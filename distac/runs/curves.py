"""Reading a run's tables back, even while it writes them."""

import csv
import io
from pathlib import Path

import numpy as np

from distac.errors import InputError
from distac.experience.rollout import Array


def read_table(file: Path) -> dict[str, Array]:
    """Each column by its name, with NaN for an empty cell. A last line that is still being written is left out."""
    text = file.read_text("utf-8-sig", "replace") if file.exists() else ""
    header, _, body = text.partition("\n")
    names, body = next(csv.reader([header]), []), body[: body.rfind("\n") + 1]
    if not body.strip():
        return {name: np.zeros(0) for name in names}
    filled = body.replace(",,", ",nan,").replace(",,", ",nan,").replace(",\n", ",nan\n")
    try:
        return dict(zip(names, np.loadtxt(io.StringIO(filled), delimiter=",", quotechar='"', ndmin=2).T, strict=True))
    except ValueError as error:
        raise InputError(f"{file} is damaged: {error}") from None


def thinned(x: Array, y: Array, points: int) -> tuple[Array, Array]:
    """The known values, as the means of this many stretches at most."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(x) <= points:
        return x, y
    edges = np.linspace(0, len(x), points + 1).astype(int)
    return np.add.reduceat(x, edges[:-1]) / np.diff(edges), np.add.reduceat(y, edges[:-1]) / np.diff(edges)
