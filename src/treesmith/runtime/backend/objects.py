"""An entry point as an object file that needs nothing of Numba or of Python to run."""

from collections.abc import Iterator
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from treesmith.runtime.backend.translation import TARGET, Translation, Translator
from treesmith.runtime.backend.values import WORD, BlockType, load_field, store_words
from treesmith.runtime.processors import Processor
from treesmith.runtime.signatures import TypedKernel, Variant

OPTIMISATION = 3

# A kernel may call the C library, which every process has, but nothing whose name starts so.
NOT_IN_C_LIBRARY = ("numba", "NRT_", "_ZN", "Py", "_Py", "__svml")

_translator = cache(Translator)


def object_code(entry: TypedKernel, variant: Variant, processor: Processor, checks_bounds: bool) -> bytes:
    with global_compiler_lock:
        translator = Translator.current = _translator(processor, checks_bounds)
        arguments = BlockType(entry.arguments, variant)
        translation = translator.translate(entry, tuple(kind for _, kind in arguments.fields.values()))
        module = llvm.parse_assembly(str(_entrance(entry, arguments, translation)))
        for part in _modules_reached(translation):
            module.link_in(part, preserve=True)
        machine = processor.machine(OPTIMISATION)
        _optimise(module, machine)
        for value in (*module.functions, *module.global_variables):
            if value.is_declaration and value.name.startswith(NOT_IN_C_LIBRARY):
                raise RuntimeError(f"The kernel {entry.name} needs {value.name}, which only Numba provides.")
        return machine.emit_object(module)


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != "enter":
            value.linkage = "internal"  # so that it is dropped once its callers have their own copies
    options = llvm.create_pipeline_tuning_options(speed_level=OPTIMISATION)
    options.loop_vectorization, options.slp_vectorization = True, False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


def _entrance(entry: TypedKernel, arguments: BlockType, translation: Translation) -> ir.Module:
    """The function `enter`, which reads the arguments from their words and calls the kernel."""
    module = translation.create_ir_module("entrance")
    function = ir.Function(module, ir.FunctionType(cgutils.int32_t, [WORD]), "enter")
    builder, (address,) = ir.IRBuilder(function.append_basic_block()), function.args
    values = [load_field(TARGET, builder, arguments, address, name) for name in arguments.fields]
    signature = translation.signature
    status, returned = TARGET.call_internal_no_propagate(builder, translation.description, signature, values)
    with cgutils.if_unlikely(builder, status.is_error):
        builder.ret(cgutils.int32_t(1))
    if wanted := [kind for _, kind in BlockType(entry.results, ()).fields.values()]:
        kind = types.Tuple(wanted) if len(wanted) > 1 else wanted[0]
        returned = TARGET.cast(builder, returned, signature.return_type, kind)
        results = cgutils.unpack_tuple(builder, returned) if len(wanted) > 1 else [returned]
        store_words(builder, builder.add(address, WORD(entry.arguments.packing.size)), results)
    builder.ret(cgutils.int32_t(0))
    return module


def _modules_reached(root: Translation) -> Iterator[llvm.ModuleRef]:
    """Callers come before their callees, as LLVM links a library's function only once something needs it."""
    translations, libraries = [root], {}
    for translation in translations:
        yield from map(_parsed, translation.modules)
        for callee in translation.callees:
            if not isinstance(callee, Translation):
                libraries[callee] = callee._get_module_for_linking()
            elif callee not in translations:
                translations.append(callee)
    yield from libraries.values()


@cache
def _parsed(text: str) -> llvm.ModuleRef:
    return llvm.parse_assembly(cgutils.normalize_ir_text(text))
