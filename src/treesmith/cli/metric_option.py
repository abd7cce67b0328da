"""The metric that `--metric` names."""

import importlib
import importlib.util
import json
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from treesmith.cli.arguments import READY_METRICS
from treesmith.cli.messages import MetricRaised

_SPEC = re.compile(r"(?P<head>[^=]+?)(?::(?P<settings>\w+=.*))?", re.DOTALL)
_SETTING_STARTS = re.compile(r",\s*(?=\w+=)")  # a comma inside a matrix starts no new setting
_NAMING_COLUMNS = ("fp", "fn", "tp", "tn", "amount", "treatment")
_OF_REGRESSORS = ("mse", "uplift")


class MetricChoice(NamedTuple):
    """A metric's class, or instance, and the settings for it."""

    name: str
    maker: Any
    settings: dict[str, Any]
    file: str | None = None  # where the user's own code is

    @property
    def task(self) -> str | None:
        """What a ready metric is for."""
        if self.name not in READY_METRICS:
            return None
        return "regress" if self.name in _OF_REGRESSORS else "classify"

    @property
    def named_columns(self) -> dict[str, str]:
        """The settings of a ready metric that name a column."""
        keys = _NAMING_COLUMNS if self.name in READY_METRICS else ()
        return {key: value for key in keys if isinstance(value := self.settings.get(key), str)}

    def build(self) -> Any:
        if not isinstance(self.maker, type):
            if self.settings:
                raise ValueError(f"--metric {self.name} is an instance, so it takes no settings.")
            return self.maker
        return self.maker(**self.settings)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Tell an exception of the user's own code from any other."""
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
    match = _SPEC.fullmatch(spec)
    head = match["head"] if match else spec
    pairs = (
        (part.partition("=") for part in _SETTING_STARTS.split(match["settings"] or "") if part)
        if match
        else ()
    )
    settings = {key: _value(text) for key, _, text in pairs}
    ready = {name.lower(): short for short, name in READY_METRICS.items()} | {
        short: short for short in READY_METRICS
    }
    if name := ready.get(head.lower()):
        return MetricChoice(
            name, getattr(importlib.import_module("treesmith.metrics"), READY_METRICS[name]), settings
        )
    place, _, name = head.rpartition(":")
    if not place or not name.isidentifier():
        raise ValueError(
            f"--metric is {spec!r}; give FILE.py:Class or one of {', '.join(READY_METRICS)}, with any "
            "settings after a colon, as in cost:fp=50,fn=amount."
        )
    module = (
        _run_file(Path(place).expanduser().resolve())
        if place.endswith(".py")
        else importlib.import_module(place)
    )
    if not hasattr(getattr(module, name, None), "compute_metric"):
        own = [
            key
            for key, value in vars(module).items()
            if hasattr(value, "compute_metric") and key != "MetricBase"
        ]
        raise ValueError(f"{place} has no metric called {name}; it has {', '.join(own) or 'none'}.")
    return MetricChoice(head, getattr(module, name), settings, module.__file__)


def stored_metric(estimator: Any) -> MetricChoice:
    """The ready metric that a loaded model holds, if it holds one."""
    names = {name: short for short, name in READY_METRICS.items()}
    name = names.get(type(estimator.metric).__name__, "")
    return MetricChoice(name, type(estimator.metric), vars(estimator.metric)) if name else choose_metric(None)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _run_file(path: Path) -> Any:
    path.stat()  # a file that is absent is no fault of its code
    spec = importlib.util.spec_from_file_location(f"user_metrics_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # it may import the files beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise MetricRaised(error) from None
    return module
