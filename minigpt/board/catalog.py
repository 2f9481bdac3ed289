"""All that the tab may read: the runs under TensorBoard's folders, and the models named on the command line."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath

from minigpt.limits import InputError


class Catalog:
    """`folder` is TensorBoard's --logdir. Without it, `spec` is its --logdir_spec, such as `old:a/runs,new:b/runs`."""

    def __init__(self, folder: str, models: Sequence[str], spec: str = "") -> None:
        self.models = list(models)
        self.roots = [("", Path(folder).expanduser())] if folder else _roots_in(spec)
        """Each folder of runs, after the prefix that the names of its runs get."""

    def runs(self) -> list[str]:
        """Returns the names of the runs, the latest first. Only this method walks through the folders."""
        changed_at: dict[str, float] = {}
        for prefix, root in self.roots:
            for folder in filter(_is_run, _folders_in(root)):
                name = PurePosixPath(prefix, *folder.relative_to(root).parts)
                with suppress(FileNotFoundError):  # the run has just been deleted
                    changed_at.setdefault(str(name), folder.stat().st_mtime)
        return sorted(changed_at, key=lambda name: -changed_at[name])

    def run(self, name: str) -> Path:
        """Returns the folder of the run with this name."""
        path = PurePath(name)
        if name and not path.anchor and ".." not in path.parts:
            for prefix, root in self.roots:
                if path.is_relative_to(prefix) and _is_run(folder := root / path.relative_to(prefix)):
                    return folder
        raise InputError(f"There is no run {name!r} in this folder now.")

    def inside(self, file: Path) -> Path:
        """Returns a run's file, unless it is a link that leads out of both the run and TensorBoard's folders."""
        roots = [root for _, root in self.roots]
        parents = [parent for parent in file.parents if any(map(parent.is_relative_to, roots))]
        allowed = [*roots, *filter(_is_run, parents)]
        if not any(file.resolve().is_relative_to(folder.resolve()) for folder in allowed):
            raise InputError(f"{file} links to outside TensorBoard's folder, so it was not read.")
        return file


def _roots_in(spec: str) -> list[tuple[str, Path]]:
    roots = []
    for entry in filter(None, spec.split(",")):
        has_prefix = ":" in entry and "://" not in entry and not PurePath(entry).anchor
        prefix, path = entry.split(":", 1) if has_prefix else ("", entry)
        roots.append((prefix, Path(path).expanduser()))
    return roots


def _folders_in(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Yields a folder and all those under it. It follows links, as TensorBoard does, but never round a loop."""
    real_path = os.path.realpath(folder)
    if real_path in above:
        return
    yield folder
    _, children, _ = next(os.walk(folder), ("", list[str](), list[str]()))
    for child in children:
        yield from _folders_in(folder / child, above | {real_path})


def _is_run(folder: Path) -> bool:
    has_checkpoints = os.path.isdir(folder / "checkpoints") and os.path.isfile(folder / "config.yaml")
    return has_checkpoints or os.path.isfile(folder / "samples.jsonl")
