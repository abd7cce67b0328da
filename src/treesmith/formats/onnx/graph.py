"""An ONNX graph under construction."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from treesmith.runtime.extras import require

# The oldest versions that have TreeEnsemble, so that the most runtimes can load the file.
IR_VERSION = 10
OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class OnnxGraph:
    """Collects nodes. Values are known by name; arrays given in their place become constants.

    The onnx package is optional, so its messages are typed `Any`.
    """

    def __init__(self, reserved: set[str] | None = None, parent: "OnnxGraph | None" = None) -> None:
        self._onnx = require("onnx", "onnx")
        self._reserved = reserved or set()
        self._root: OnnxGraph = parent or self
        self._counter = count()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, dtype: DTypeLike, shape: list[str | int], name: str | None = None) -> str:
        name = name or self._new_name()
        self._inputs.append(self._describe(name, dtype, shape))
        return name

    def output(self, value: str, dtype: DTypeLike, shape: list[str | int], name: str | None = None) -> None:
        name = name or self._new_name()
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._describe(name, dtype, shape))

    def constant(self, value: ArrayLike) -> str:
        """Store an array in the outermost graph, where a loop's body can see it too."""
        name = self._new_name()
        self._root._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def apply(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        return self.apply_many(operator, 1, *inputs, **attributes)[0]

    def apply_many(self, operator: str, n_outputs: int, *inputs: ArrayLike, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [self._new_name() for _ in range(n_outputs)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._onnx.numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(self._onnx.helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.apply("Cast", value, to=self._element_type(dtype))

    def look_up(self, value: str, keys: np.ndarray, results: np.ndarray, default: float) -> str:
        fallback = np.array([default], results.dtype)
        if len(keys) == 0:
            return self.apply("Expand", fallback, self.apply("Shape", value))
        return self.apply(
            "LabelEncoder", value, keys_tensor=keys, values_tensor=results, default_tensor=fallback
        )

    def finish(self, name: str) -> Any:
        return self._onnx.helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)

    def finish_model(self) -> Any:
        helper = self._onnx.helper
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(
            self.finish("treesmith"), opset_imports=opsets, ir_version=IR_VERSION, producer_name="treesmith"
        )

    def _new_name(self) -> str:
        while (name := f"v{next(self._root._counter)}") in self._root._reserved:
            pass
        return name

    def _describe(self, name: str, dtype: DTypeLike, shape: list[str | int]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._element_type(dtype), shape)

    def _element_type(self, dtype: DTypeLike) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
