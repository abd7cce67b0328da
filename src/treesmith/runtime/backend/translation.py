"""Kernels as LLVM code that is not yet optimised.

Numba on its own would optimise each kernel, with a copy of all that it calls, and make machine code of it.
Here it only translates, once for each kernel and its argument types.
"""

from copy import copy
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import compiler, config, registry, typed_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.cpu_options import FastMathOptions
from numba.extending import lower_builtin, models, register_model, typeof_impl

from treesmith.runtime.jit import Intrinsic, Kernel
from treesmith.runtime.processors import Processor

if config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise RuntimeError("treesmith has to compile some kernels, and cannot. Unset NUMBA_DISABLE_JIT.")

TYPING = registry.cpu_target.typing_context
TARGET = registry.cpu_target.target_context


@cache
def _remembering_typing() -> Any:
    """Numba's typing, which would otherwise try every overload of `+` at each `+`, in each of its rounds."""
    typing, resolve = copy(TYPING), cache(partial(TYPING.resolve_function_type, kws={}))

    def resolve_function_type(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, str | _CalleeType):  # a name may come with a slice
            return TYPING.resolve_function_type(function, arguments, keywords)
        return resolve(function, tuple(arguments))

    typing.resolve_function_type = resolve_function_type
    return typing


class Translation:
    """One kernel's LLVM code, and what it calls. To Numba, it is the library that the code is added to."""

    def __init__(self, kernel: Kernel, argument_types: tuple, checks_bounds: bool) -> None:
        self.modules: list[str] = []
        self.callees: dict[Any, None] = {}  # translations, and libraries of Numba's own functions
        self.codegen = TARGET.codegen()
        self.recorded_timings = None
        self._reload_init: set = set()
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt = False  # counting references to arrays would dominate the work on small nodes
        flags.error_model = "numpy"
        flags.boundscheck = checks_bounds
        flags.forceinline = kernel.is_inlined
        flags.fastmath = FastMathOptions({"reassoc", "contract"} if kernel.reorders_sums else False)
        result = compiler.compile_extra(
            _remembering_typing(), TARGET, kernel.function, argument_types, None, flags, {}, self, _Pipeline
        )
        self.signature, self.description = result.signature, result.fndesc

    def create_ir_module(self, name: str) -> ir.Module:
        return self.codegen._create_empty_module(name)

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None


class Translator:
    """The translations for one processor, as an intrinsic may write other code for another."""

    current: "Translator"  # Numba's lock is held while it is in use

    def __init__(self, processor: Processor, checks_bounds: bool) -> None:
        self.processor = processor
        self.checks_bounds = checks_bounds
        self.translate = cache(self._translate)

    def _translate(self, kernel: Kernel, argument_types: tuple) -> Translation:
        return Translation(kernel, argument_types, self.checks_bounds)


class _CalleeType(types.Dummy, types.Callable):
    """To Numba, a kernel or an intrinsic that a kernel names."""

    def __init__(self, callee: Kernel | Intrinsic) -> None:
        self.callee = callee
        function = callee.function if isinstance(callee, Kernel) else callee.typed
        super().__init__(f"{function.__name__} at {id(callee)}")
        self._generators: dict[Any, Any] = {}
        lower_builtin(callee, types.VarArg(types.Any))(self._generate)

    def get_call_type(self, context: Any, arguments: tuple, keywords: Any) -> Any:
        # Otherwise a kernel would be translated again for each constant, and for each width of integer.
        arguments = tuple(map(types.unliteral, arguments))
        if isinstance(self.callee, Intrinsic):
            signature, self._generators[signature] = self.callee.typed(context, *arguments)
            return signature
        widened = tuple(types.int64 if kind == types.int32 else kind for kind in arguments)
        return Translator.current.translate(self.callee, widened).signature

    def _generate(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        if isinstance(self.callee, Intrinsic):
            return self._generators[signature](context, builder, signature, values)
        translation = Translator.current.translate(self.callee, signature.args)
        context.add_linking_libs([translation])
        return context.call_internal(builder, translation.description, signature, values)

    def get_call_signatures(self) -> tuple[list, bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self.callee


register_model(_CalleeType)(models.OpaqueModel)
_callee_type = cache(_CalleeType)


@typeof_impl.register(Kernel)
@typeof_impl.register(Intrinsic)
def _type_of_callee(callee: Kernel | Intrinsic, _: Any) -> _CalleeType:
    return _callee_type(callee)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    """Lets a kernel return a view of an array, which Numba allows only where it counts references."""

    _name = "treesmith_type_inference"

    def run_pass(self, state: Any) -> bool:
        target, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        super().run_pass(state)
        state.targetctx = target
        return True


class _Pipeline(compiler.CompilerBase):
    """Numba's passes, without those for features that no kernel uses."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("treesmith")
        for step, description in compiler.DefaultPassBuilder.define_nopython_pipeline(self.state).passes:
            if step.__name__ not in _SKIPPED:
                passes.add_pass(_Typing if step is typed_passes.NopythonTypeInference else step, description)
        passes.finalize()
        return [passes]


_SKIPPED = {
    "WithLifting",
    "InlineClosureLikes",
    "RewriteSemanticConstants",
    "DeadBranchPrune",
    "RewriteDynamicRaises",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
    "NoPythonSupportedFeatureValidation",
    "AnnotateTypes",
    "DumpParforDiagnostics",
}
