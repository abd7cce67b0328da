"""The addresses of SciPy's compiled special functions, so that a formula can call them."""

import ctypes
import re

# Private copies, as setting the types on `ctypes.pythonapi` would change them for the whole process.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def special_function_address(name: str, n_arguments: int) -> int:
    """The version that takes doubles. Cython gives it one more argument, an int, which it ignores."""
    from scipy.special import cython_special

    signature = f"double ({'double, ' * n_arguments}int __pyx_skip_dispatch)".encode()
    for exported, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", exported) and _name_of(capsule) == signature:
            return _pointer_in(capsule, signature)
    raise LookupError(f"scipy.special.cython_special has no `{name}` for doubles.")
