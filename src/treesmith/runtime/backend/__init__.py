"""From a kernel to machine code, through Numba and LLVM. It is imported only when some code is missing."""
