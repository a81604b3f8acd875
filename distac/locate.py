"""The user's code, named by import path: `module:name` or `file.py:name`."""

import hashlib
import importlib
import importlib.util
import operator
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from distac.errors import InputError, suggest

_OWN_NAME = "distac_file_"
_PYTHONS_OWN = Path(operator.__file__).parent  # holds a few modules that Python does not list as its own


def locate(path: Any) -> Any:
    """Return what an import path names. Anything but text is the thing itself already."""
    if not isinstance(path, str):
        return path
    source, _, name = path.rpartition(":")
    if not source:
        raise InputError(f"{path} is not an import path: write module:name or file.py:name.")
    module = load_module(source)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(f"{source} has nothing named {name}.{suggest(name, dir(module))}") from None


def load_module(source: str) -> ModuleType:
    """Import a module by name, also from the working folder, or a file by its path."""
    try:
        if source.endswith(".py"):
            return _load_file(Path(source).expanduser().resolve())
        search_in(Path.cwd())
        return importlib.import_module(source)
    except ImportError as error:
        raise InputError(f"Could not import {source}: {error}.") from None


def import_path(thing: Any) -> str:
    """The path by which a later process finds `thing`; `<its name>` where there is none."""
    if isinstance(thing, str):
        source, _, name = thing.rpartition(":")
        return f"{Path(source).expanduser().resolve()}:{name}" if source.endswith(".py") else thing
    module, name = sys.modules.get(getattr(thing, "__module__", "")), getattr(thing, "__qualname__", "")
    if module is None or getattr(module, name, None) is not thing or not _safe_to_import(module):
        return f"<{getattr(thing, '__name__', type(thing).__name__).strip('<>')}>"
    by_file = module.__name__ == "__main__" or module.__name__.startswith(_OWN_NAME)
    return f"{module.__file__ if by_file else module.__name__}:{name}"


def import_roots(paths: Iterable[str]) -> list[str]:
    """The folders from which the user's own modules among these import paths were imported."""
    packages = (sys.modules.get(path.partition(":")[0].partition(".")[0]) for path in paths if ":" in path)
    files = (users_file(package) for package in packages if package)
    return sorted({str(file.parents[file.name == "__init__.py"]) for file in files if file})


def search_in(folder: str | Path) -> None:
    """Let imports look in this folder too, after every other."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def has_path(name: str) -> bool:
    return not name.startswith("<")


def users_file(module: ModuleType) -> Path | None:
    """The source file of a module that is the user's own: not Python's, not installed, and not distac's."""
    file = vars(module).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or not Path(file).is_absolute():
        return None
    package = module.__name__.partition(".")[0]
    if package in sys.stdlib_module_names or package == "distac" or Path(file).parent == _PYTHONS_OWN:
        return None
    return None if {"site-packages", "dist-packages"} & set(Path(file).parts) else Path(file)


def _safe_to_import(module: ModuleType) -> bool:
    """A script with no `__main__` guard would train again if it were imported, and a notebook has no file."""
    if module.__name__ != "__main__":
        return True
    file = users_file(module)
    return file is not None and re.search(rb"__name__\s*==\s*.__main__.", file.read_bytes()) is not None


def _load_file(file: Path) -> ModuleType:
    """Import a file under the name that Python would give it, so that its own imports and pickling work."""
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    names, root = [] if file.stem == "__init__" else [file.stem], file.parent
    while (root / "__init__.py").is_file():
        names.insert(0, root.name)
        root = root.parent
    search_in(root)
    importlib.invalidate_caches()
    name = ".".join(names)
    top = importlib.util.find_spec(names[0]) if all(map(str.isidentifier, names)) else None
    if top and top.origin and Path(top.origin).resolve() in (file, root / names[0] / "__init__.py"):
        return importlib.import_module(name)
    return _load_under_own_name(file)


def _load_under_own_name(file: Path) -> ModuleType:
    """For a file whose name is no identifier, or is taken by another module. Its code travels to workers by value."""
    import cloudpickle

    name = f"{_OWN_NAME}{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        cloudpickle.register_pickle_by_value(module)
    return sys.modules[name]
