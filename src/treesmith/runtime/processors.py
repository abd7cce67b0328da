"""The kinds of processor that kernels are compiled for."""

import hashlib
import os
import sys
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

# The instructions of the x86-64 psABI's levels, as LLVM names them.
_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}


class Processor(NamedTuple):
    """A processor as LLVM names it, and the instructions that code for it may use."""

    name: str
    features: frozenset[str]
    settings: str = ""  # LLVM's list of features to add to those of the name, or to take from them

    @property
    def folder(self) -> str:
        """A name that no system shares unless it can run the same code."""
        architecture = llvm.get_process_triple().partition("-")[0]
        features = hashlib.sha256(" ".join(sorted(self.features)).encode()).hexdigest()[:8]
        return f"{sys.platform}-{architecture}-{self.name}-{features}"

    def machine(self, optimisation: int) -> llvm.TargetMachine:
        return _target().create_target_machine(self.name, self.settings, optimisation, jit=True)


X86_LEVELS = Processor("x86-64-v4", _V4), Processor("x86-64-v3", _V3)  # with AVX-512, and with AVX2
PLAIN_X86 = Processor("x86-64", frozenset())


@cache
def host() -> Processor:
    """Exactly the processor that this is, less any instructions that the operating system has turned off."""
    features = llvm.get_host_cpu_features()
    present = frozenset(name for name, is_present in features.items() if is_present)
    return Processor(llvm.get_host_cpu_name(), present, features.flatten())


def released() -> tuple[Processor, ...]:
    """Those that a wheel built here has code for."""
    return X86_LEVELS if _is_x86() else (host(),)


@cache
def chosen() -> Processor:
    """The one whose kernels run here: the best that wheels have code for, unless the user names another."""
    usable = [level for level in released() if level.features <= host().features]
    usable.append(PLAIN_X86 if _is_x86() else host())
    name = os.environ.get("TREESMITH_PROCESSOR") or usable[0].name
    for processor in usable:
        if processor.name == name:
            return processor
    names = ", ".join(dict.fromkeys(processor.name for processor in usable))
    raise ValueError(f"TREESMITH_PROCESSOR is {name!r}, but this machine can run only {names}.")


def _is_x86() -> bool:
    return llvm.get_process_triple().startswith("x86_64")


@cache
def _target() -> llvm.Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())
