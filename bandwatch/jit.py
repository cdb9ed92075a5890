"""Small kernels of float32 arithmetic, compiled in each process by the LLVM that comes with Numba.

That takes a twentieth of a second. Numba itself takes half a second to load, and on a new machine
several more to compile, which a command that answers a small file cannot afford.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.ctypeslib import ndpointer
from numpy.typing import ArrayLike

from bandwatch.arrays import CACHE_LINE_BYTES, Array

LANES = 8  # where registers are narrower, LLVM uses several for a vector
FLOAT32 = np.dtype(np.float32)
_INDEX, _FLOAT = ir.IntType(64), ir.FloatType()


@dataclass(frozen=True)
class Vector:
    """Floats in a register. Arithmetic on them emits its instructions."""

    builder: Any
    value: Any

    def _apply(self, operation: Callable[..., Any], operand: Any) -> "Vector":
        return Vector(self.builder, operation(self.value, operand, flags=["contract"]))

    def __add__(self, other: "Vector") -> "Vector":
        return self._apply(self.builder.fadd, other.value)

    def __sub__(self, other: "Vector") -> "Vector":
        return self._apply(self.builder.fsub, other.value)

    def __mul__(self, other: "Vector") -> "Vector":
        return self._apply(self.builder.fmul, other.value)

    def scaled(self, factors: Sequence[float]) -> "Vector":
        """The factors repeat along the vector."""
        return self._apply(self.builder.fmul, self.value.type(np.resize(factors, LANES).tolist()))

    def picked(self, lanes: ArrayLike, other: "Vector | None" = None) -> "Vector":
        """Those lanes, counting on into `other`."""
        numbers = np.ravel(lanes).tolist()
        mask = ir.VectorType(ir.IntType(32), len(numbers))(numbers)
        value = self.builder.shuffle_vector(self.value, (other or self).value, mask)
        return Vector(self.builder, value)


@dataclass(frozen=True)
class Place:
    """The address of a number. Indexing it loads or stores the vector that starts so far on."""

    builder: Any
    pointer: Any
    dtype: np.dtype[Any] = FLOAT32

    def __add__(self, count: int) -> "Place":
        return replace(self, pointer=self.builder.gep(self.pointer, [_INDEX(count)]))

    def moved(self, index: Any, count: int = 1) -> "Place":
        """By `count` numbers for each step of a loop's index."""
        offset = self.builder.mul(index, _INDEX(count))
        return replace(self, pointer=self.builder.gep(self.pointer, [offset]))

    def __getitem__(self, offset: int) -> Vector:
        pointer = self._as(ir.VectorType(_number_type(self.dtype), LANES), offset)
        value = self.builder.load(pointer, align=1)
        if convert := {"u": self.builder.uitofp, "i": self.builder.sitofp}.get(self.dtype.kind):
            value = convert(value, ir.VectorType(_FLOAT, LANES))
        return Vector(self.builder, value)

    def __setitem__(self, offset: int, vector: Vector) -> None:
        self.builder.store(vector.value, self._as(vector.value.type, offset), align=1)

    def prefetch(self) -> None:
        flags = [ir.IntType(32)(flag) for flag in (0, 2, 1)]  # to read, to the second level, data
        kind = ir.FunctionType(ir.VoidType(), [self.pointer.type, *(flag.type for flag in flags)])
        function = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        self.builder.call(function, [self.pointer, *flags])

    def _as(self, kind: Any, offset: int) -> Any:
        return self.builder.bitcast((self + offset).pointer, kind.as_pointer())


def _number_type(dtype: np.dtype[Any]) -> Any:
    if dtype == FLOAT32:
        return _FLOAT
    if dtype.kind not in "iu" or not dtype.isnative:
        raise TypeError(f"a kernel takes integers or float32, not {dtype}")
    return ir.IntType(8 * dtype.itemsize)


def scratch(builder: Any, floats: int) -> Place:
    space = builder.alloca(_FLOAT, floats)
    space.align = CACHE_LINE_BYTES
    return Place(builder, space)


@contextmanager
def loop(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Repeat what is emitted within, for indices from 0 up to `stop`, and at least once."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(_INDEX)
    index.add_incoming(_INDEX(0), before)
    yield index
    following, after = builder.add(index, _INDEX(step)), builder.append_basic_block()
    index.add_incoming(following, builder.block)
    end = _INDEX(stop) if isinstance(stop, int) else stop
    builder.cbranch(builder.icmp_signed("<", following, end), body, after)
    builder.position_at_end(after)


class Kernel:
    """What `write(builder, count, *places)` emits, as a function of a count and arrays.

    Their types and layout are checked, but not that they are large enough. A call releases the GIL.
    """

    def __init__(self, write: Callable[..., None], dtypes: Sequence[np.dtype[Any]]) -> None:
        module = ir.Module()
        addresses = [_number_type(dtype).as_pointer() for dtype in dtypes]
        kind = ir.FunctionType(ir.VoidType(), [_INDEX, *addresses])
        function = ir.Function(module, kind, "kernel")
        builder = ir.IRBuilder(function.append_basic_block())
        count, *pointers = function.args
        write(builder, count, *map(partial(Place, builder), pointers, dtypes))
        builder.ret_void()

        from llvmlite import binding  # 60 MB, which a process that compiles nothing is spared

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
        )
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(
            None, ctypes.c_int64, *(ndpointer(dtype, flags="C") for dtype in dtypes)
        )
        self._function = signature(self._engine.get_function_address(function.name))

    def __call__(self, count: int, *arrays: Array) -> None:
        self._function(count, *arrays)
