"""What an actor needs to run the user's code as the driver would: its folder, its import path, and its modules."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from distac.errors import InputError
from distac.locate import users_file
from distac.runtime.ray_start import Connection, set_environment


class Workspace(NamedTuple):
    folder: str
    import_path: list[str]
    connection: Connection
    sources: dict[str, bytes]  # the user's imported modules by relative path, for machines that lack them

    @classmethod
    def of_driver(cls, connection: Connection) -> "Workspace":
        import_path = [str(Path(entry).absolute()) for entry in sys.path]
        return cls(str(Path.cwd()), import_path, connection, {} if connection.own else _users_sources())

    def enter(self) -> None:
        set_environment(self.connection.environment)
        if Path(self.folder).is_dir():
            os.chdir(self.folder)
        present = [entry for entry in self.import_path if Path(entry).exists()]
        sys.path[:] = present + [entry for entry in sys.path if entry not in present]

    def unpack(self, folder: Path) -> None:
        """Make the sources importable from a copy in this folder."""
        if str(copies := folder / "sources") in sys.path:
            return
        for name, content in self.sources.items():
            file = copies / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        sys.path.append(str(copies))


def pickle_for_actors(value: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(
            f"The environment, its arguments or the network cannot be sent to the workers: {error}. "
            "Make such objects inside the factory, or use --local."
        ) from None


def _users_sources() -> dict[str, bytes]:
    files: dict[str, Path] = {}
    for name, module in list(sys.modules.items()):
        file = users_file(module) if isinstance(module, type(sys)) and name != "__main__" else None
        if file is None or not file.is_file():
            continue
        parts = name.split(".")
        if file.name != "__init__.py":
            files["/".join(parts) + ".py"] = file
        elif name.rpartition(".")[0] not in sys.modules or not users_file(sys.modules[name.rpartition(".")[0]]):
            # All of a package, as some of it may be imported only when the environment is made.
            files |= {
                "/".join([*parts, *each.relative_to(file.parent).parts]): each for each in file.parent.rglob("*.py")
            }
    return {name: file.read_bytes() for name, file in files.items()}
