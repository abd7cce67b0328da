"""Read a record that the command line or the builder keeps in a model's settings."""

from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from treesmith.tree.model import Model

Record = TypeVar("Record")


def checked_setting(model: Model, key: str, record_type: type[Record]) -> Record:
    """The setting as a dataclass whose fields have defaults. People edit model files, so it is checked."""
    try:
        return TypeAdapter(record_type).validate_python(model.settings.get(key, {}))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("settings", key, *fault["loc"])))
        raise ValueError(f"{place}: {fault['msg']}") from None
