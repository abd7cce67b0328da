"""A user's own code, such as a metric, inside a pickled estimator."""

import pickle
import warnings
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import cloudpickle

LOST = object()  # what code that could not be loaded unpickles as


@dataclass
class PortableCode:
    """Takes a parameter's code from a notebook or a script along, where pickle would store only its name.

    A fitted model predicts without that code, so it loads even where the code's module is absent.
    """

    name: str
    value: Any
    is_optional: bool

    @classmethod
    def opened(cls, item: Any) -> Any:
        return item.value if isinstance(item, cls) else None if item is LOST else item

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.name, cloudpickle.dumps(self.value), self.is_optional)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self.value, memo)


def _load(name: str, pickled: bytes, is_optional: bool) -> Any:
    try:
        return pickle.loads(pickled)
    except (ImportError, AttributeError) as error:
        if not is_optional:
            raise
        warnings.warn(
            f"The model's {name} could not be loaded ({error}). The model predicts as before; to fit it "
            f"again, first call set_params({name}=...).",
            stacklevel=2,
        )
        return LOST
