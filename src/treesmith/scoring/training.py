"""The training rows, which no model holds, where the user gives them again for comparison."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treesmith.data import targets
from treesmith.data.encode import encode_dense_or_sparse, new_categories
from treesmith.data.schema import Schema
from treesmith.data.sparse import Matrix, features_with_gaps
from treesmith.fitting.arguments import Arguments
from treesmith.fitting.problem import NO_WEIGHT
from treesmith.fitting.record import GAPS
from treesmith.runtime.lazy import cached_property
from treesmith.scoring.judged import JudgedRows
from treesmith.tree.model import Model


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded features and their weights, without outcomes."""

    X: Matrix
    weights: np.ndarray | None

    @classmethod
    def of(cls, given: Arguments, schema: Schema) -> "Sample":
        X = encode_dense_or_sparse(given.X, schema)
        if not len(X):
            raise ValueError("X has no rows.")
        weights = targets.read_weights(given.sample_weight, len(X))
        if weights is None or weights.all():
            return cls(X, weights)
        if not weights.any():
            raise ValueError(NO_WEIGHT)
        return cls(X[weights > 0], weights[weights > 0])


@dataclass(frozen=True, eq=False)
class Training:
    """The training table beside the one that is judged."""

    model: Model
    given: Arguments
    new: Arguments
    sample: Sample
    judged: JudgedRows | None  # None if only X was given

    @cached_property
    def comparison(self) -> tuple[Schema, Sample, Sample]:
        """Both tables by a schema that has all their categories, also of columns that no split uses."""
        schema = self.model.input_schema
        for given in (self.given, self.new):
            found = new_categories(given.X, schema)
            columns = tuple(found.get(j, column) for j, column in enumerate(schema.columns))
            schema = replace(schema, columns=columns)
        assert schema.usage is not None
        quiet = replace(schema, usage=schema.usage._replace(features=np.empty(0, np.intp)))  # it has warned
        return schema, Sample.of(self.given, quiet), Sample.of(self.new, quiet)


def read_training(
    model: Model, training: Any, new: Arguments, judge: Callable[[Arguments], JudgedRows]
) -> Training:
    """`training` is X, or a tuple of the arguments of `fit`."""
    if isinstance(training, tuple) and not 1 <= len(training) <= len(Arguments._fields):
        raise ValueError(
            f"training must be X, or a tuple like (X, y, metric_data, sample_weight), not of {len(training)}."
        )
    given = Arguments(*training) if isinstance(training, tuple) else Arguments(training)
    try:
        if (
            given.y is None
            and given.metric_data is None
            and (new.y is not None or new.metric_data is not None)
        ):
            given.check_alignment()
            return Training(model, given, new, Sample.of(given, model.input_schema), None)
        judged = judge(given)
    except ValueError as error:
        raise ValueError(f"In the training rows: {error}") from error
    return Training(model, given, new, Sample(judged.rows.X, judged.rows.weights), judged)


def complete_features(judged: JudgedRows, training: Training | None) -> frozenset[int]:
    """The features of the tree's splits that have no gap in these rows, and had none in training."""
    model, usage = judged.model, judged.model.input_schema.usage
    assert usage is not None
    # A tree that has seen no rows has no training table.
    gaps = model.settings.get(GAPS, [] if training or np.isnan(model.trees[0].n_rows[0]) else None)
    if not isinstance(gaps, list):
        return frozenset()
    gaps = gaps + judged.rows.features_with_gaps()
    if training:
        gaps += features_with_gaps(training.sample.X)
    return frozenset(j for j in usage.features.tolist() if j not in gaps)
