"""Read and write a model's file, in either format."""

import io
from pathlib import Path
from typing import Any

from treesmith.formats.archive import MAGIC, read_archive, write_archive
from treesmith.formats.json.document import from_document, to_document, to_text
from treesmith.formats.json.text import MAX_JSON_BYTES, parse
from treesmith.runtime.files import FilePath, replacing
from treesmith.tree.model import Model

_PICKLE_MAGIC = b"\x80"


def read_model(path: FilePath) -> Model:
    """Tell the format by the file's content, not by its name."""
    with Path(path).expanduser().open("rb") as file:
        try:
            start = file.read(len(MAGIC))
            if start == MAGIC:
                return read_archive(file if file.seekable() else io.BytesIO(start + file.read()))
            if not start:
                raise ValueError("the file is empty")
            if start.startswith(_PICKLE_MAGIC):
                raise ValueError("the file is a pickle, which could run code; store models with save")
            return from_document(parse(start + file.read(MAX_JSON_BYTES)))
        except ValueError as error:
            raise ValueError(f"{error} (in {path})") from None


def write_json(model: Model, path: FilePath) -> dict[str, Any]:
    """Return the document that was written."""
    document = to_document(model)
    text = to_text(document, model.trees[0].n_nodes)
    with replacing(path) as temporary:
        temporary.write_bytes(text)
    return document


def write_model(model: Model, path: FilePath) -> None:
    """Write an archive, unless the file's name promises JSON."""
    if Path(path).suffix.lower() == ".json":
        write_json(model, path)
        return
    with replacing(path) as temporary, temporary.open("wb") as file:
        write_archive(model, file)
