"""The journal of a study, from which it resumes.

Its first line is the design. Each further line is a finished replication or the start of a
sitting. A line is on the disk before the next is written, so a kill can tear only the last one,
which is then cut off.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from triplegoal import __version__
from triplegoal.core.errors import InputError, quoted
from triplegoal.study.design import StudyDesign
from triplegoal.study.task import Rows

NAME = "journal.jsonl"
_LOCK = ".triplegoal-study.lock"
_OPENING = b'{"journal": "triplegoal study"'
Key = tuple[int, int]


class Journal:
    """``done`` has the rows of each (position of the cell, replication) that is finished."""

    def __init__(self, file: BinaryIO, path: Path, design: StudyDesign) -> None:
        self.done: dict[Key, Rows] = {}
        self.sittings: list[dict[str, Any]] = []
        self._file = file
        header = {"journal": "triplegoal study", "version": __version__} | asdict(design)
        del header["replications"]
        file.seek(0)
        if not _OPENING.startswith(file.read(len(_OPENING))):
            raise InputError(
                f'"{path}" is not the journal of a study. Nothing was overwritten. Move it, or '
                "choose another folder."
            )
        file.seek(0)
        intact, earlier = 0, header
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            intact += len(line)
            try:
                if number == 1:
                    earlier = json.loads(line)
                else:
                    self._note(json.loads(line))
            except (ValueError, KeyError, TypeError, IndexError):
                raise InputError(
                    f'Line {number:,} of "{path}" is damaged. Delete that line, and its '
                    "replication will be run again, or choose another folder."
                ) from None
        if self.done:
            _check_same(earlier, header | {"version": earlier.get("version")}, path.parent)
            for sitting in self.sittings:
                sitting.setdefault("version", earlier.get("version"))
            most = max(replication for _, replication in self.done)
            if most > design.replications:
                raise InputError(
                    f'"{path.parent}" already holds replications up to number {most:,}. Ask for '
                    "at least as many, or choose another folder."
                )
            file.truncate(intact)
        else:
            self.sittings.clear()
            file.truncate(0)
            self._write(header)

    def begin(self, **sitting: Any) -> None:
        self._note(self._write({"sitting": sitting | {"version": __version__}}))

    def add(self, key: Key, rows: Rows, seconds: float) -> None:
        """Record a replication that finished ``seconds`` after the sitting began."""
        self._note(self._write({"task": key, "seconds": round(seconds, 1), "rows": rows}))

    def _note(self, entry: dict[str, Any]) -> None:
        if "sitting" in entry:
            self.sittings.append(entry["sitting"] | {"replications": 0, "wall_seconds": 0.0})
        else:
            cell, replication = entry["task"]
            self.done[cell, replication] = entry["rows"]
            self.sittings[-1]["replications"] += 1
            self.sittings[-1]["wall_seconds"] = entry["seconds"]

    def _write(self, entry: dict[str, Any]) -> dict[str, Any]:
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        return entry


@contextmanager
def opened(folder: Path, design: StudyDesign) -> Iterator[Journal]:
    """The journal in the folder, or a new one. Only one process can hold it at a time."""
    try:
        import locket
    except ImportError:
        raise InputError('Studies need Dask: pip install "triplegoal[study]".') from None

    path = folder / NAME
    for own in (path, folder / _LOCK):
        if own.is_symlink() or (own.exists() and not own.is_file()):
            raise InputError(f'"{own}" is not a plain file. Move it, or choose another folder.')
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locket.lock_file(str(folder.resolve() / _LOCK), timeout=0))
        except locket.LockError:
            raise InputError(f'Another study is running in "{folder}". Let it finish.') from None
        yield Journal(stack.enter_context(path.open("a+b")), path, design)


def _check_same(earlier: dict[str, Any], now: dict[str, Any], folder: Path) -> None:
    old, new = _flat(earlier), _flat(now)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    if not changed and list(earlier["factors"]) != list(now["factors"]):
        changed = ["the order of the factors"]
    if changed:
        raise InputError(
            f'"{folder}" holds a study with another design: {quoted(changed)} changed. Their '
            "results cannot be mixed. Restore the design, or choose another folder."
        )


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = json.dumps(value)
    return flat
