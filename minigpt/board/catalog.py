"""All that the tab may read: the runs under its folder, and the models named on the command line."""

import os
from collections.abc import Sequence
from pathlib import Path

from minigpt.limits import InputError


class Catalog:
    def __init__(self, folder: str, models: Sequence[str]) -> None:
        self.folder, self.models = Path(folder).expanduser() if folder else None, list(models)

    def runs(self) -> list[str]:
        """By their paths under the folder, the latest first."""
        changed_at = {}
        for parent, children, names in os.walk(self.folder) if self.folder else ():
            if "samples.jsonl" in names or ("checkpoints" in children and "config.yaml" in names):
                changed_at[Path(parent).relative_to(str(self.folder)).as_posix()] = os.path.getmtime(parent)
            children[:] = [name for name in children if name[0] != "."]
        return sorted(changed_at, key=lambda name: -changed_at[name])

    def run(self, name: str) -> Path:
        if not self.folder or name not in self.runs():
            raise InputError(f"There is no run {name!r} in this folder now.")
        return self.folder / name

    def inside(self, file: Path) -> Path:
        if not (self.folder and file.resolve().is_relative_to(self.folder.resolve())):
            raise InputError(f"{file} links to outside TensorBoard's folder, so it was not read.")
        return file
