"""One job in the builder: an editor, the rows that judge its tree, and the file that keeps it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock

from sklearn.base import clone

from treesmith.builder.autosave import Autosave, Notes, job_digest
from treesmith.builder.samples import Sample, Summary
from treesmith.editing.changes import collapsed, with_answer, written_model
from treesmith.editing.cuts import runs_compiled
from treesmith.editing.editor import Editor
from treesmith.editing.nodes import Leaf
from treesmith.editing.session import open_session
from treesmith.estimators.restore import model_of
from treesmith.estimators.trees import DecisionTree
from treesmith.fitting.arguments import Arguments, read_problem
from treesmith.runtime.files import FilePath
from treesmith.scoring.ranking import positive_class
from treesmith.tree.model import Model
from treesmith.tree.shape import numbers
from treesmith.tree.wording import node_number_text


class Workbench:
    """Starts from the estimator's tree or, if it is not fitted, from one leaf. Hold `lock` to use it."""

    def __init__(
        self,
        estimator: DecisionTree,
        given: Arguments,
        path: FilePath | None = None,
        is_from_path: bool = False,
        annotated: Callable[[Model], Model] = lambda model: model,
    ) -> None:
        """Work on the same job that is found at `path`, or in a draft beside it, is resumed.

        `annotated` adds to the model what the rows do not say, such as how their file was read.
        """
        if not isinstance(estimator, DecisionTree):
            raise TypeError(f"The builder edits one treesmith tree, but got a {type(estimator).__name__}.")
        self.lock = Lock()
        self._background_lock = Lock()
        self.revision = 0  # rises with every change
        self.notice: str | None = None
        self.file: Autosave | None = None
        self.summaries: list[Summary] = []
        self.held_out: Sample | None = None
        self.automatic: dict[tuple, dict] = {}  # the automatic trees' results, by size and excluded features
        self._template = clone(estimator)
        self._annotated = annotated
        start = estimator.model_ if estimator.__sklearn_is_fitted__() else None
        self._open(start or self._unfitted_leaf(given), given)
        if path is not None:
            job = job_digest(self.editor.session.problem, None if is_from_path else start)
            self.file = Autosave(path, job, is_from_path)
            if self.file.earlier and not (is_from_path and self.file.is_saved):
                self._resume(*self.file.earlier, given)
        # One leaf that answers by the metric, which can judge it whatever actions the user has added.
        self.one_leaf = self.editor.session.refit(
            with_answer(collapsed(self.editor.model, [1]), 1, None)
        ).model
        self.training = Sample(self._template, self.one_leaf, given)
        self.summaries = [summary for summary in self.summaries if summary.column in self.training.columns]
        self.positive = positive_class(self.training.judged(self.editor.model), None)

    def hold_out(self, given: Arguments) -> None:
        """Judge the tree on these rows too. No split or answer is ever chosen on them."""
        self.held_out = Sample(self._template, self.one_leaf, given)

    @property
    def complete_features(self) -> frozenset[int]:
        """Those that no row of either table lacks."""
        gaps = self.training.features_with_gaps + (self.held_out.features_with_gaps if self.held_out else [])
        return frozenset(range(len(self.editor.model.schema.columns))).difference(gaps)

    def summarise(self, summaries: Sequence[Summary]) -> None:
        for column, _ in summaries:
            if column not in self.training.columns:
                raise ValueError(f"{column!r} is not a column of numbers, so it has no total or mean.")
        self.summaries = list(dict.fromkeys(summaries))

    def estimator(self, job: str = "") -> DecisionTree:
        """The tree as it is now, as an ordinary fitted estimator."""
        step, model = self.editor.step, self.editor.model
        locked, excluded = map(str, sorted(step.locked)), map(model.schema.label, sorted(step.excluded))
        notes = Notes(list(locked), list(excluded), self.summaries, job)
        return clone(self._template)._keep(step.fitted._replace(model=notes.added_to(model)))

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Give up the lock during a slow job, unless the metric runs as Python, which may keep state."""
        if not runs_compiled(self.editor.session.compiled):
            yield
            return
        self.lock.release()
        try:
            with self._background_lock:
                yield
        finally:
            self.lock.acquire()

    def changed(self) -> None:
        """Call after each edit."""
        self.revision += 1
        self.notice = None
        try:
            self.save()
        except (OSError, ValueError) as error:
            warnings.warn(f"The edit was made, but not saved: {error}", stacklevel=2)

    def save(self, overwrite: bool = False) -> None:
        if self.file is not None:
            self.file.write(model_of(self.estimator(self.file.job)), overwrite)

    def _unfitted_leaf(self, given: Arguments) -> Model:
        template = self._template
        problem = read_problem(given, template._metric(), template._config(), template._is_classifier)
        return written_model(Leaf(), problem.schema)[0]

    def _open(self, start: Model, given: Arguments) -> None:
        notes = Notes.of(start)
        model, session = open_session(
            self._annotated(start), given, self._template._metric(), self._template._config()
        )
        # An honest metric's halves are drawn once, so that no edit chooses splits on the answering rows.
        if session.problem.metric.honest:
            session = session.for_choosing_splits()
        editor = Editor(model, session)
        editor.refit()
        schema = editor.model.schema
        editor.exclude(j for j in range(len(schema.columns)) if schema.label(j) in notes.excluded)
        for number in numbers(editor.tree) if notes.locked else ():
            if str(number) in notes.locked:
                editor.lock(number)
        editor.forget_history()
        self.editor, self.summaries = editor, notes.summaries

    def _resume(self, place: Path, earlier: Model, given: Arguments) -> None:
        """A file lacks the categories of unused columns, which the rows then supply again."""
        schema = replace(earlier.schema, metric_columns=self.editor.model.schema.metric_columns)
        self._open(replace(earlier, schema=schema), given)
        self.notice = f"Resumed the work in {place.name}."
        if self.editor.tree.n_nodes > 1:
            locked = ", ".join(f"node {node_number_text(node)}" for node in sorted(self.editor.step.locked))
            self.notice += f" To start again, {f'unlock {locked} and ' if locked else ''}collapse node 1."
