"""Tables and pages, in which whatever the user named stays text."""

import base64
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from distac.errors import InputError
from distac.runs.files import write_atomically
from distac.runs.picture import rendered

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def refuse_to_replace(out: str | None, names: Iterable[str]) -> None:
    for name in names:
        if out and (Path(out).expanduser() / name).exists():
            raise InputError(f"{out} already has a file {name}, which would be replaced. Choose another --out.")


def write_csv(file: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A spreadsheet would run text that begins like a formula, so that gets an apostrophe first."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value

    text, columns = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text).writerows([columns, *([cell(row.get(name)) for name in columns] for row in rows)])
    write_atomically(file, text.getvalue().encode(errors="backslashreplace"))


def image_address(figure: Any) -> str:
    """As an image and not as markup, so that nothing in a chart is part of the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()


def write_page(file: Path, template: str, **values: Any) -> None:
    import jinja2

    loader = jinja2.PackageLoader("distac.analysis", "pages")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    write_atomically(file, environment.get_template(template).render(values).encode(errors="backslashreplace"))


def as_text(rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip() for line in lines
    )
