"""The builder in a notebook."""

from typing import TYPE_CHECKING, Any

from treesmith.builder.protocol import answer
from treesmith.builder.samples import Summary
from treesmith.builder.workbench import Workbench
from treesmith.estimators.trees import DecisionTree
from treesmith.fitting.arguments import Arguments
from treesmith.runtime.extras import require
from treesmith.runtime.files import FilePath
from treesmith.views.page import widget_module

if TYPE_CHECKING:
    from anywidget import AnyWidget
else:
    AnyWidget = require("anywidget", "builder").AnyWidget


class Builder(AnyWidget):
    """A widget in which to build a tree split by split. `model` is the tree as it stands.

    Parameters
    ----------
    model : tree estimator
        Gives the metric and the limits. If it is fitted, its tree is the start; otherwise one leaf is. It is
        left unchanged.
    X, y, metric_data, sample_weight
        The training rows, as for `fit`.
    validation : tuple, optional
        Held-out rows, as those same arguments: `(X_test, y_test)`, and so on.
    totals, means : list of column names, optional
        To be totalled, or averaged, at every node.
    path : str or path, optional
        Where each edit is saved. Work on the same rows that is found there is resumed.
    """

    _esm = widget_module()

    def __init__(
        self,
        model: DecisionTree,
        X: Any,
        y: Any = None,
        metric_data: Any = None,
        sample_weight: Any = None,
        *,
        validation: tuple | None = None,
        totals: list[str] | None = None,
        means: list[str] | None = None,
        path: FilePath | None = None,
    ) -> None:
        if validation is not None and not (
            isinstance(validation, tuple | list) and 1 <= len(validation) <= 4
        ):
            raise TypeError("validation must be a tuple of the arguments of fit, such as (X_test, y_test).")
        bench = Workbench(model, Arguments(X, y, metric_data, sample_weight), path)
        if validation is not None:
            bench.hold_out(Arguments(*validation))
        bench.summarise([*bench.summaries, *Summary.listed(totals or [], means or [])])
        super().__init__()
        self._bench = bench
        self.on_msg(self._reply)

    @property
    def model(self) -> DecisionTree:
        """An ordinary fitted estimator, which later edits do not change."""
        with self._bench.lock:
            return self._bench.estimator()

    def _reply(self, widget: object, message: dict[str, Any], buffers: object) -> None:
        self.send({"id": message.get("id"), "reply": answer(self._bench, message.get("request"))})
