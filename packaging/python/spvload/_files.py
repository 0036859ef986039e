"""Finds the command and the layer, which pip installs outside this package."""

from importlib import metadata
from pathlib import Path


class Error(RuntimeError):
    """spvload could not do what was asked. The message says what to do."""


def installed(folder: str, name: str) -> Path:
    recorded = (file for file in metadata.files("spvload") or [] if file.name == name)
    # With pip's --target, the recorded path is wrong and the file is beside us.
    beside = Path(__file__).parent.parent / folder / name
    for path in [beside, *(Path(file.locate()) for file in recorded)]:
        if path.is_file():
            return path.resolve()
    raise Error(f"{name} is missing; install spvload's wheel again")
