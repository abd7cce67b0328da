"""The requests that the front end makes. The server and the widget both carry them, and only them."""

import math
import threading
import warnings
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat, ValidationError, validate_call

from treesmith.builder.exports import Format, exported_file
from treesmith.builder.node_views import alternative_data, column_data, preview_data
from treesmith.builder.samples import Summary
from treesmith.builder.splits import SplitRequest, checked_feature, requested_split
from treesmith.builder.state import Data, label_texts, result_of, state_of
from treesmith.builder.typed_numbers import typed_answer
from treesmith.builder.workbench import Workbench
from treesmith.editing.nodes import Side
from treesmith.tree.edit import below
from treesmith.tree.shape import index_of, numbers
from treesmith.tree.splits import split_at
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text

MAX_LEVELS = 30
MAX_NAMED_LEAVES = 8
OPTIMAL_SECONDS = 10.0  # after which an optimal search gives its best branch so far
STALE = "The tree was changed in another window, and is now shown as it is. Make the edit again."

_VIEWS: dict[str, Callable[..., Data]] = {}
_EDITS: dict[str, Callable[..., None]] = {}


def answer(bench: Workbench, request: object) -> Data:
    """The reply to one request, as JSON values. It never raises: a fault comes back as an `error`."""
    said: list[str] = []
    thread = threading.get_ident()

    def note(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, UserWarning) and threading.get_ident() == thread:
            said.append(str(message))

    with bench.lock, warnings.catch_warnings():
        warnings.showwarning = note
        warnings.simplefilter("always", UserWarning)
        try:
            reply = _dispatch(bench, request)
        except ValidationError as error:
            fault = error.errors()[0]
            reply = {"error": f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."}
        except (ValueError, OSError, ImportError) as error:
            reply = {"error": str(error)}
        except Exception as error:  # the user's metric may raise anything, and the work must go on
            reply = {"error": f"{type(error).__name__}: {error}"}
    if said and "automatic" not in reply:  # those are about a tree that the user never sees
        reply["warnings"] = list(dict.fromkeys(said))
    return _plain(reply)


def _dispatch(bench: Workbench, request: object) -> Data:
    if not isinstance(request, dict) or str(request.get("op")) not in _VIEWS | _EDITS:
        raise ValueError(f"A request is an object whose op is one of {', '.join(_VIEWS | _EDITS)}.")
    arguments = dict(request)
    name, revision = arguments.pop("op"), arguments.pop("revision", None)
    if name in _VIEWS:
        return _VIEWS[name](bench, **arguments)
    if revision not in (None, bench.revision):
        return {"error": STALE, "state": state_of(bench)}
    _EDITS[name](bench, **arguments)
    bench.changed()
    return {"state": state_of(bench)}


def _listed_in(table: dict[str, Any]) -> Callable[[Callable[..., Any]], None]:
    """A request's other keys are the function's arguments, and are checked against its annotations."""

    def add(function: Callable[..., Any]) -> None:
        table[function.__name__[1:]] = validate_call(config={"arbitrary_types_allowed": True})(function)

    return add


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _warn_of_fixed_answers(tree: Tree, node: int, fate: str) -> None:
    """Say what an edit of this node did to the fixed answers that the tree had at or below it."""
    index, number_of = index_of(tree, node), numbers(tree)
    fixed = np.flatnonzero(tree.is_fixed & (below(tree, index) | (np.arange(tree.n_nodes) == index)))
    names = [node_number_text(number_of[leaf]) for leaf in fixed[:MAX_NAMED_LEAVES]]
    if names:
        more = f" and {len(fixed) - len(names):,} more" if len(fixed) > len(names) else ""
        leaves = f"{'leaf' if len(fixed) == 1 else 'each of leaves'} {', '.join(names)}{more}"
        warnings.warn(f"The answer set by hand at {leaves} {fate}. Undo takes this back.", stacklevel=2)


@_listed_in(_VIEWS)
def _state(bench: Workbench) -> Data:
    return {"state": state_of(bench)}


@_listed_in(_VIEWS)
def _splits(bench: Workbench, node: int) -> Data:
    return {"splits": list(map(alternative_data, bench.editor.alternatives(node)))}


@_listed_in(_VIEWS)
def _column(bench: Workbench, node: int, feature: int, missing: Side | None = None) -> Data:
    return {"column": column_data(bench, node, checked_feature(bench.editor.model.schema, feature), missing)}


@_listed_in(_VIEWS)
def _preview(bench: Workbench, node: int, split: SplitRequest) -> Data:
    return {"preview": preview_data(bench, node, requested_split(bench.editor, node, split))}


@_listed_in(_VIEWS)
def _automatic(bench: Workbench) -> Data:
    key = bench.editor.tree.n_leaves, bench.editor.step.excluded
    if key not in bench.automatic:
        with bench.in_background():
            model = bench.editor.automatic(*key)
        result = result_of(bench, model)
        bench.automatic[key] = {"leaves": result["leaves"], "model": result["model"]}
    return {"automatic": bench.automatic[key]}


@_listed_in(_VIEWS)
def _export(bench: Workbench, format: Format, dialect: str = "duckdb") -> Data:
    return {"file": exported_file(bench, format, dialect)}


@_listed_in(_VIEWS)
def _save(bench: Workbench, overwrite: bool = False) -> Data:
    if bench.file is None:
        raise ValueError("The builder was given no file to save to; download the JSON instead.")
    if not (overwrite or bench.file.may_write):
        return {"ask": f"{bench.file.path} exists, and this work did not start from it. Replace it?"}
    bench.save(overwrite)
    return {"state": state_of(bench)}


@_listed_in(_EDITS)
def _split(bench: Workbench, node: int, split: SplitRequest) -> None:
    before = bench.editor.tree
    bench.editor.split(node, requested_split(bench.editor, node, split))
    after, index = bench.editor.tree, index_of(before, node)
    if before.left[index] < 0:
        _warn_of_fixed_answers(before, node, "is dropped, and the new leaves answer by the metric")
    elif split_at(before, index) != split_at(after, index_of(after, node)):
        _warn_of_fixed_answers(
            before, node, "stays, and now applies to the rows that the new split sends there"
        )


@_listed_in(_EDITS)
def _collapse(bench: Workbench, node: int) -> None:
    before = bench.editor.tree
    bench.editor.collapse(node)
    _warn_of_fixed_answers(before, node, "is dropped")


@_listed_in(_EDITS)
def _grow(
    bench: Workbench,
    node: int,
    levels: Annotated[int, Field(ge=1, le=MAX_LEVELS)] = 1,
    search: Literal["auto", "greedy", "refine", "optimal"] = "auto",
    seconds: Annotated[FiniteFloat, Field(ge=0)] = OPTIMAL_SECONDS,
) -> None:
    bench.editor.regrow(node, levels, search, seconds)


@_listed_in(_EDITS)
def _lock(bench: Workbench, node: int, locked: bool = True) -> None:
    bench.editor.lock(node, locked)


@_listed_in(_EDITS)
def _exclude(bench: Workbench, features: list[int]) -> None:
    bench.editor.exclude([checked_feature(bench.editor.model.schema, feature) for feature in features])


@_listed_in(_EDITS)
def _answer(
    bench: Workbench, node: int, answer: str | FiniteFloat | list[FiniteFloat] | None, new: bool = False
) -> None:
    """The front end knows a class or an action by its text."""
    labels = bench.editor.model.schema.answers
    known = {} if labels is None else dict(zip(label_texts(labels) or (), labels.tolist(), strict=True))
    if isinstance(answer, str) and labels is None:
        answer = typed_answer(answer, bench.editor.tree.scores.shape[1])
    if isinstance(answer, str) and answer in known:
        bench.editor.set_answer(node, known[answer])
    else:
        bench.editor.set_answer(node, answer, new and answer is not None)


@_listed_in(_EDITS)
def _summaries(bench: Workbench, summaries: list[Summary]) -> None:
    bench.summarise(summaries)


@_listed_in(_EDITS)
def _undo(bench: Workbench) -> None:
    bench.editor.undo()


@_listed_in(_EDITS)
def _redo(bench: Workbench) -> None:
    bench.editor.redo()
