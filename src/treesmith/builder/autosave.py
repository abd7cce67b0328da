"""Keep the work in a file after every edit, without ever replacing someone else's file unasked."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from treesmith.builder.samples import Summary
from treesmith.fitting.problem import Problem
from treesmith.formats.model_files import read_model, write_model
from treesmith.formats.settings import checked_setting
from treesmith.runtime.files import FilePath
from treesmith.tree.model import Model

SETTINGS_KEY = "builder"  # where a model's settings hold its `Notes`


@dataclass(frozen=True)
class Notes:
    """What the builder keeps in a model beside the tree, so that the one file holds all the work."""

    locked: list[str] = field(default_factory=list)  # node numbers, which may be too long for JSON's
    excluded: list[str] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    job: str = ""  # a `job_digest`

    @classmethod
    def of(cls, model: Model) -> Self:
        return checked_setting(model, SETTINGS_KEY, cls)

    def added_to(self, model: Model) -> Model:
        notes = TypeAdapter(Notes).dump_python(self, mode="json", exclude_defaults=True)
        settings = {key: value for key, value in model.settings.items() if key != SETTINGS_KEY}
        return replace(model, settings=settings | ({SETTINGS_KEY: notes} if notes else {}))


def job_digest(problem: Problem, start: Model | None) -> str:
    """The same for the same rows, metric and starting tree."""
    digest = hashlib.sha256(repr((problem.metric.name, problem.schema.names)).encode())
    arrays = [problem.X, problem.y, problem.sample_weight]
    if start is not None:
        arrays += start.trees[0].routing.values()
    for array in arrays:
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]


class Autosave:
    """Writes to `path` if that is new, is where the job started, or holds this job; otherwise to a draft."""

    def __init__(self, path: FilePath, job: str, is_start: bool) -> None:
        self.path = Path(path).expanduser().absolute()
        self.draft = self.path.with_name(f"{self.path.stem}.draft-{job}{self.path.suffix}")
        self.job = job
        self.earlier: tuple[Path, Model] | None = None  # the work to resume
        found = filter(Path.is_file, (self.path, self.draft))
        for place in sorted(found, key=lambda place: place.stat().st_mtime_ns):  # the newer wins
            with suppress(OSError, ValueError):
                if Notes.of(model := read_model(place)).job == job:
                    self.earlier = place, model
        is_own = is_start if self.earlier is None else self.earlier[0] == self.path
        self._own_digest = self._file_digest() if is_own else None
        self.is_saved = self.earlier is not None and is_own  # whether `path` has the tree as it is now
        self._owns_draft = self.earlier is not None and not is_own  # another run may have left one

    @property
    def may_write(self) -> bool:
        """A file that another program has changed since is no longer ours."""
        return self._file_digest() in (None, self._own_digest)

    def write(self, model: Model, overwrite: bool = False) -> None:
        self.is_saved = False
        if not (overwrite or self.may_write):
            write_model(model, self.draft)
            self._owns_draft = True
            return
        write_model(model, self.path)
        self._own_digest, self.is_saved = self._file_digest(), True
        if self._owns_draft:
            self.draft.unlink(missing_ok=True)
            self._owns_draft = False

    def _file_digest(self) -> bytes | None:
        try:
            return hashlib.sha256(self.path.read_bytes()).digest()
        except FileNotFoundError:
            return None
