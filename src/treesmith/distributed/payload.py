"""Objects on their way to another process."""

import io
import linecache
import marshal
import pickle
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any, Generic, TypeVar

import cloudpickle

from treesmith.runtime.pickling import PortableCode

Contents = TypeVar("Contents")
Result = TypeVar("Result")


class Payload(Generic[Contents]):
    """Contents that arrive as they left, and that each process sets up once.

    Dask would hand over arrays as views of its network buffer, where NumPy may add them in another order
    and for which Numba may compile anew. So they travel inside one pickle.
    """

    def __init__(self, contents: Contents, n_bytes: int = 0) -> None:
        self.contents = contents
        self._n_bytes = n_bytes
        self._lock = threading.Lock()
        self._result: Any = None

    def once(self, set_up: Callable[[Contents], Result]) -> Result:
        """`set_up(contents)`, shared by this process's threads for as long as it holds the payload."""
        with self._lock:
            if self._result is None:
                self._result = set_up(self.contents)
            return self._result

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        pickler = _SourcePickler(file)
        pickler.dump(self.contents)
        return _unpack, (file.getvalue(), pickler.sources)

    def __sizeof__(self) -> int:
        """What Dask weighs when it places tasks and spills to disk."""
        return self._n_bytes


class _SourcePickler(cloudpickle.Pickler):
    """Notes the source of the functions that travel by value, as a notebook's do.

    The compiler reads a metric's source where there is any, so a worker without it might compile less.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, PortableCode):  # which would pickle its code out of this pickler's sight
            return PortableCode, (item.name, item.value, item.is_optional)
        if isinstance(item, CodeType) and (lines := linecache.getlines(item.co_filename)):
            self.sources[item.co_filename] = lines
            return marshal.loads, (marshal.dumps(item),)  # cloudpickle would drop the file's name
        return super().reducer_override(item)


def _unpack(pickled: bytes, sources: dict[str, list[str]]) -> Payload:
    for name, lines in sources.items():
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)  # with no date, it is never stale
    return Payload(pickle.loads(pickled), len(pickled))
