"""Charts: the look that they share, and the picture that each run ends with."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distac.runs.curves import read_table, thinned
from distac.runs.files import write_atomically
from distac.runs.folder import PICTURE
from distac.runs.logs import EVALUATIONS, METRICS

_STYLE: Any = {
    "text.parse_math": False,  # so that a $ in the user's name stays one
    "text.usetex": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
}


@contextlib.contextmanager
def chart(columns: int, width: float, height: float) -> Iterator[tuple[Any, Any]]:
    """A figure and its row of axes. Without pyplot, so that the user's own figures and backend are left alone."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # which would announce its cache
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height))
        yield figure, figure.subplots(1, columns, squeeze=False)[0]


def rendered(figure: Any, form: str) -> bytes:
    figure.savefig(content := io.BytesIO(), format=form, dpi=90)
    return content.getvalue()


def count_in_thousands(axis: Any) -> None:
    from matplotlib.ticker import EngFormatter

    axis.set_major_formatter(EngFormatter(sep=""))


def draw_run(run: Path, title: str) -> None:
    metrics, evaluations = read_table(run / METRICS), read_table(run / EVALUATIONS)
    names = ["return" if "return" in metrics else "reward_per_step", "critic_loss", "actor_loss"]
    names = [name for name in names if name in metrics] or ["return"]
    with chart(len(names), 4.2 * len(names), 3.6) as (figure, panels):
        figure.subplots_adjust(0.2 / len(names), 0.14, 0.98, 0.8, wspace=0.25)
        figure.suptitle(title)
        for axes, name in zip(panels, names, strict=True):
            if name in metrics:
                axes.plot(*thinned(metrics["steps"], metrics[name], 1000), label="last 100 episodes")
            axes.set(title="episode return" if name == "return" else name.replace("_", " "), xlabel="steps")
            count_in_thousands(axes.xaxis)
        if names[0] == "return" and len(evaluations.get("steps", ())):
            panels[0].plot(evaluations["steps"], evaluations["return"], ".-", label="evaluation")
            panels[0].legend()
        write_atomically(run / PICTURE, rendered(figure, "png"))
