"""The metric that `--metric` names."""

import importlib.util
import json
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from treesmith.cli.arguments import METRIC_NAMES
from treesmith.cli.messages import MetricRaised
from treesmith.estimators.base import TreeEstimator
from treesmith.metrics.builtin import BUILTIN_METRICS, builtin_as_data, is_builtin
from treesmith.metrics.resolved import is_metric, resolve_metric

_WITH_SETTINGS = re.compile(r"([^=]+?):(\w+=.*)", re.DOTALL)
_NEXT_SETTING = re.compile(r",\s*(?=\w+=)")  # a comma inside a matrix starts no new setting
_TASK_OPTIONS = {"classification": "classify", "regression": "regress", None: None}


class MetricChoice(NamedTuple):
    """A metric's class, or instance, and the settings for it. Without a name, it is the default metric."""

    name: str
    maker: object
    settings: dict[str, Any]
    file: str | None = None  # where the user's own code is

    @property
    def task(self) -> str | None:
        """The --task that a built-in metric implies."""
        return _TASK_OPTIONS[resolve_metric(self.build()).task] if is_builtin(self.maker) else None

    @property
    def needs_target(self) -> bool:
        with self.blamed():
            return not self.name or resolve_metric(self.build()).needs_y

    @property
    def acts_on_amounts(self) -> bool:
        """Whether the target is read as numbers, though the model is a classifier that answers actions."""
        with self.blamed():
            return bool(self.name) and resolve_metric(self.build()).y_is_amount

    @property
    def named_columns(self) -> list[str]:
        """The columns that a built-in metric's settings name, also inside a matrix or a dict of costs."""
        names: list[str] = []
        self.with_columns_renamed(names.append)
        return list(dict.fromkeys(names))

    def with_columns_renamed(self, rename: Callable[[str], Any]) -> "MetricChoice":
        keys = resolve_metric(self.build()).column_settings if is_builtin(self.maker) else ()
        renamed = {key: _with_texts(self.settings[key], rename) for key in keys if key in self.settings}
        return self._replace(settings=self.settings | renamed)

    def build(self) -> object:
        if isinstance(self.maker, type):
            return self.maker(**self.settings)
        if self.settings:
            raise ValueError(f"--metric {self.name} is an instance, so it takes no settings.")
        return self.maker

    def check_receives(self, metric_columns: list[str]) -> None:
        if metric_columns and not self.name:
            raise ValueError("--metric-columns needs a --metric to receive them.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn an exception that passed through the user's own file into `MetricRaised`."""
        try:
            yield
        except Exception as error:
            cause: BaseException | None = error
            while cause is not None:
                if any(frame.filename == self.file for frame in traceback.extract_tb(cause.__traceback__)):
                    raise MetricRaised(cause) from None
                cause = cause.__cause__
            raise


def choose_metric(spec: str | None) -> MetricChoice:
    """Read `cost:fp=1,fn=amount`, `my_metrics.py:Profit` or `package.module:Profit:margin=0.1`."""
    if spec is None:
        return MetricChoice("", None, {})
    head, rest = match.groups() if (match := _WITH_SETTINGS.fullmatch(spec)) else (spec, "")
    pairs = (part.partition("=") for part in _NEXT_SETTING.split(rest) if part)
    settings = {key: _value(text) for key, _, text in pairs}
    for short_name, name in METRIC_NAMES.items():
        if head.lower() in (short_name, name.lower()):
            return MetricChoice(short_name, BUILTIN_METRICS[name], settings)
    place, _, name = head.rpartition(":")
    if not place or not name.isidentifier():
        raise ValueError(
            f"--metric is {spec!r}; give FILE.py:Class or one of {', '.join(METRIC_NAMES)}, with any "
            "settings after a colon, as in cost:fp=50,fn=amount."
        )
    module = _run_file(Path(place).expanduser().resolve()) if place.endswith(".py") else import_module(place)
    if not is_metric(getattr(module, name, None)):
        found = [key for key, value in vars(module).items() if is_metric(value) and key != "MetricBase"]
        raise ValueError(f"{place} has no metric called {name}; it has {', '.join(found) or 'none'}.")
    return MetricChoice(head, getattr(module, name), settings, module.__file__)


def stored_metric(estimator: TreeEstimator) -> MetricChoice:
    """The built-in metric that a loaded model holds, if it holds one."""
    if stored := builtin_as_data(estimator.metric):
        return MetricChoice(stored["name"], BUILTIN_METRICS[stored["name"]], stored["arguments"])
    return choose_metric(None)


def _with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A JSON value with each text changed, but for the keys of its dicts."""
    if isinstance(value, dict):
        return {key: _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _run_file(path: Path) -> ModuleType:
    path.stat()  # so that an absent file is reported as such, and not as an exception in the user's code
    spec = importlib.util.spec_from_file_location(f"user_metrics_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # it may import the files beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise MetricRaised(error) from None
    return module
