"""Any model in one compact file: a zip of a JSON header and NumPy arrays, with nothing pickled."""

import math
import tokenize
import zipfile
import zlib
from dataclasses import replace
from typing import IO, Annotated, Literal, NotRequired

import numpy as np
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from treesmith.formats.json.params import read_params, version_of, with_read_trees, write_params
from treesmith.formats.json.schema import STRICT, Params, check_version, checked
from treesmith.formats.json.text import MAX_JSON_BYTES, parse, serialise
from treesmith.formats.validation import ArraySizes, sizes_of, validate_model
from treesmith.tree.builder import joined_array, separate_trees
from treesmith.tree.model import Model

MAGIC = b"PK"

# The level that we write at cannot pack even zeros 300 times over, so a file that claims to is not ours.
COMPRESSION_LEVEL = 1
MAX_EXPANSION = 300
ALWAYS_UNPACKED_BYTES = 2**26

_HEADER_NAME = "header.json"
_CHUNK_BYTES = 2**20
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
# NumPy reads an array's header as a Python literal, and lets the parser's complaints through.
_ARRAY_HEADER_FAULTS = (ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError, MemoryError)

Count = Annotated[int, Field(ge=1, lt=2**31)]


@STRICT
class ArchiveHeader(TypedDict):
    """What header.json holds: the model but for its arrays, and their sizes."""

    format: Literal["treesmith"]
    version: Annotated[int, Field(ge=1)]
    params: Params
    is_forest: bool
    tree_sizes: list[Count]
    n_terms: Annotated[int, Field(ge=0)]
    n_scores: Count | None
    has_errors: bool
    is_clipped: NotRequired[bool]
    has_overrides: NotRequired[bool]


_HEADER = TypeAdapter(ArchiveHeader)


def write_archive(model: Model, file: IO[bytes]) -> None:
    validate_model(model)
    sizes = sizes_of(model)
    header = {
        "format": "treesmith",
        "version": version_of(model),
        "params": write_params(model),
        "is_forest": model.is_forest,
        "tree_sizes": [tree.n_nodes for tree in model.trees],
        "n_terms": sizes.n_terms,
        "n_scores": sizes.n_scores,
        "has_errors": sizes.has_errors,
    }
    header |= {name: True for name in ("is_clipped", "has_overrides") if getattr(sizes, name)}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive:
        with archive.open(_HEADER_NAME, "w") as member:
            member.write(serialise(header))
        for name, (dtype, _) in sizes.forms().items():
            array = np.ascontiguousarray(joined_array(model.trees, name), dtype.newbyteorder("<"))
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(file: IO[bytes]) -> Model:
    """Raise a ValueError that gives the cause, unless the file holds a sound model."""
    file_size = file.seek(0, 2)
    try:
        with zipfile.ZipFile(file) as archive:
            _check_members(archive, file_size)
            header = _read_header(archive)
            model = replace(read_params(header["params"]), is_forest=header["is_forest"])
            expected = _sizes_in(header, model.schema.n_shares).forms()
            arrays = {name: _read_array(archive, f"{name}.npy", *form) for name, form in expected.items()}
    except _ZIP_FAULTS as error:
        raise ValueError(f"the file is cut short or damaged: {error}") from None
    if arrays["n_terms"].sum(dtype=np.int64) != header["n_terms"]:
        raise ValueError("the file is damaged: its nodes do not own exactly its terms")
    trees = separate_trees(arrays, header["tree_sizes"])
    return with_read_trees(model, trees)


def _sizes_in(header: ArchiveHeader, n_shares: int) -> ArraySizes:
    return ArraySizes(
        n_nodes=sum(header["tree_sizes"]),
        n_terms=header["n_terms"],
        n_shares=n_shares,
        n_scores=header["n_scores"],
        has_errors=header["has_errors"],
        is_clipped=header.get("is_clipped", False),
        has_overrides=header.get("has_overrides", False),
    )


def _check_members(archive: zipfile.ZipFile, file_size: int) -> None:
    """Bound the work before any is done: zipfile never unpacks more of a member than its stated size."""
    if _HEADER_NAME not in archive.namelist():
        raise ValueError(f"this zip file is not a model that treesmith saved: it has no {_HEADER_NAME}")
    for member in archive.infolist():
        is_encrypted = member.flag_bits & 1
        if is_encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("the file is damaged, encrypted, or packed by a method other than deflate")
        if not 0 <= member.header_offset < file_size:
            raise zipfile.BadZipFile("a member lies outside the file")
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > ALWAYS_UNPACKED_BYTES + MAX_EXPANSION * file_size:
        raise ValueError(
            f"the file claims to unpack from {file_size:,} to {unpacked:,} bytes, "
            f"which is past the limit of {MAX_EXPANSION} times its size"
        )


def _read_header(archive: zipfile.ZipFile) -> ArchiveHeader:
    with archive.open(_HEADER_NAME) as member:
        header = parse(member.read(min(archive.getinfo(_HEADER_NAME).file_size, MAX_JSON_BYTES) + 1))
    if not isinstance(header, dict) or header.get("format") != "treesmith":
        raise ValueError("this zip file is not a model that treesmith saved")
    check_version(header.get("version"))
    return checked(_HEADER, header)


def _read_array(archive: zipfile.ZipFile, name: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """Make room for an array only once the zip's index, the array's header and the model's all agree."""
    if name not in archive.namelist():
        raise ValueError(f"the file is damaged: it has no {name}")
    stored, n_bytes = dtype.newbyteorder("<"), math.prod(shape) * dtype.itemsize
    with archive.open(name) as member:
        if _describe_array(member) != (shape, False, stored) or (
            archive.getinfo(name).file_size != member.tell() + n_bytes
        ):
            raise ValueError(f"the file is damaged: {name} is not an array of {dtype} with shape {shape}")
        data = np.empty(n_bytes, np.uint8)
        for start in range(0, n_bytes, _CHUNK_BYTES):
            chunk = data[start : start + _CHUNK_BYTES]
            unpacked = member.read(len(chunk))
            if len(unpacked) < len(chunk):
                raise EOFError(f"{name} ends early")
            chunk[:] = np.frombuffer(unpacked, np.uint8)
    # A boolean byte other than 0 or 1 would be true in some of NumPy's loops and not in others.
    return data != 0 if dtype.kind == "b" else data.view(stored).reshape(shape).astype(dtype, copy=False)


def _describe_array(member: IO[bytes]) -> tuple | None:
    try:
        if np.lib.format.read_magic(member) == (1, 0):
            return np.lib.format.read_array_header_1_0(member)
    except _ARRAY_HEADER_FAULTS:
        pass
    return None
