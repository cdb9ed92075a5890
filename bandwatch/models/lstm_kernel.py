"""Stacked LSTMs as one compiled loop whose working set stays in the first-level cache.

Vector lanes run across hidden units, so a single frame fills them, and a frame's arithmetic is the
same whatever shares its batch. The code is plain LLVM vector arithmetic, which any processor runs;
only the vector width and the number of frames held in registers depend on the host.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from bandwatch.arrays import Floats
from bandwatch.compiled import compiled

GATES = 4  # in ONNX's order: input, output, forget, candidate
CACHE_LINE_BYTES = 64
GROUP_FRAMES = 24  # their states fit in the first-level cache beside one panel of weights
SIGMOID_SCALE = -1 / math.log(2)  # sigmoid(x) = logistic(x * SIGMOID_SCALE)
TANH_SCALE = 2 * SIGMOID_SCALE  # tanh(x) = 2 * logistic(x * TANH_SCALE) - 1
MAX_EXPONENT = 40  # gates are flat long before, and their products stay clear of slow denormals


def _register_tile() -> tuple[int, int]:
    """(lanes, frames): at four sums a frame, enough to keep the multipliers busy from registers."""
    # Numba keys its cache by this same tuple, so cached code always fits the weights' layout.
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features.split(","):
        return 16, 6
    if "+avx" in features.split(","):
        return 8, 2
    return (4, 4) if triple.startswith(("aarch64", "arm64")) else (4, 2)


LANES, TILE_FRAMES = _register_tile()
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)


@dataclass(frozen=True)
class Layer:
    """One LSTM's parameters, with rows in ONNX's gate order."""

    input_weights: Floats  # (4 * units, inputs)
    recurrent_weights: Floats  # (4 * units, units)
    bias: Floats  # (4 * units,)


class LstmStack:
    """Layers that start from zero, all as wide as each other: a multiple of `LANES` units.

    The first takes no more channels than it has units.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._units = units = layers[0].recurrent_weights.shape[1]
        self._channels = layers[0].input_weights.shape[1]
        # A panel is all that `LANES` units need: a row of biases, then a row for each input.
        self._panels = _aligned_zeros(len(layers), units // LANES, 1 + 2 * units, GATES, LANES)
        scales = np.repeat([SIGMOID_SCALE] * 3 + [TANH_SCALE], units)
        for panels, layer in zip(self._panels, layers, strict=True):
            rows = np.vstack([layer.bias, layer.input_weights.T, layer.recurrent_weights.T])
            by_panel = (rows * scales).reshape(len(rows), GATES, -1, LANES).transpose(2, 0, 1, 3)
            panels[:, : len(rows)] = by_panel

    def last_state(self, features: Floats) -> Floats:
        """From (n, channels, steps) to the top layer's last hidden state (n, units)."""
        if features.ndim != 3 or features.shape[1] != self._channels:
            raise ValueError(f"expected (n, {self._channels}, steps), not {features.shape}")
        features = np.ascontiguousarray(features, np.float32).view()
        features.flags.writeable = False  # or Numba would compile for both kinds of array
        last = np.empty((len(features), self._units), np.float32)
        states = _aligned_zeros(3, GROUP_FRAMES, (1 + len(self._panels)) * self._units)
        _run(features, self._panels, states, _aligned_zeros(GROUP_FRAMES, GATES, LANES), last)
        return last


def _aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(math.prod(shape) + CACHE_LINE_BYTES // 4, np.float32)
    return spare[-spare.ctypes.data % CACHE_LINE_BYTES // 4 :][: math.prod(shape)].reshape(shape)


class _Emitter:
    """Writes vector arithmetic as LLVM instructions. Its pointers are to single floats."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def _vector_at(self, pointer: Any, number: int) -> Any:
        vectors = self.builder.bitcast(pointer, FLOATS.as_pointer())
        return self.builder.gep(vectors, [cgutils.intp_t(number)])

    def load(self, pointer: Any, number: int = 0) -> Any:
        return self.builder.load(self._vector_at(pointer, number), align=4)

    def store(self, vector: Any, pointer: Any, number: int = 0) -> None:
        self.builder.store(vector, self._vector_at(pointer, number), align=4)

    def advance(self, pointer: Any, stride: Any, times: int) -> Any:
        return self.builder.gep(pointer, [self.builder.mul(stride, cgutils.intp_t(times))])

    def broadcast(self, pointer: Any) -> Any:
        value = self.builder.load(pointer)
        first = self.builder.insert_element(FLOATS(None), value, cgutils.int32_t(0))
        return self.builder.shuffle_vector(first, first, INTEGERS(None))

    def multiply_add(self, *operands: Any) -> Any:
        """a * b + c, fused where the processor can. A Python float stands for a full vector."""
        function = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(FLOATS, [FLOATS] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        vectors = [FLOATS(value) if isinstance(value, float) else value for value in operands]
        return self.builder.call(function, vectors)

    def logistic(self, x: Any) -> Any:
        """1 / (1 + 2**x), as close as float32 allows."""
        builder = self.builder
        # Adding this rounds x to a whole number, which it leaves in the low bits as an exponent.
        rounder = 1.5 * 2**23 + 127
        rounded = builder.fadd(x, FLOATS(rounder))
        bits = builder.bitcast(rounded, INTEGERS)
        for beyond, exponent in (">", MAX_EXPONENT), ("<", -MAX_EXPONENT):
            limit = builder.bitcast(FLOATS(rounder + exponent), INTEGERS)
            bits = builder.select(builder.icmp_signed(beyond, bits, limit), limit, bits)
        power = builder.bitcast(builder.shl(bits, INTEGERS(23)), FLOATS)
        rest = builder.fsub(x, builder.fsub(rounded, FLOATS(rounder)))
        # 2**rest = above / below: a Pade approximant, refitted for the least error within 1/2.
        # One order less is 3 % faster, but its bias builds up in the cells to six times the error.
        even = self.multiply_add(rest, rest, 20.818516)
        slope = self.multiply_add(even, 0.057695676, 6.0140095)
        above, below = (self.multiply_add(step, slope, even) for step in (rest, builder.fneg(rest)))
        return builder.fdiv(below, self.multiply_add(power, above, below))


def _vector_code(write: Callable[..., None]) -> Any:
    """Make `write(emitter, *arguments)` a statement that compiled code calls with the arguments."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        write(_Emitter(builder), *cgutils.unpack_tuple(builder, packed[0]))

    def statement(context: Any, *arguments: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(statement)


def _type_pointer(context: Any, array: Any, index: Any) -> Any:
    """A pointer to `array[index]`, which unlike a slice costs no reference counting."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        struct = context.make_array(array)(context, builder, values[0])
        position = cgutils.unpack_tuple(builder, values[1])
        return cgutils.get_item_pointer(context, builder, array, struct, position)

    return types.CPointer(types.float32)(array, index), generate


_at: Any = intrinsic(_type_pointer)


def _write_sums(
    frames: int, emit: _Emitter, panel: Any, inputs: Any, count: Any, stride: Any, gates: Any
) -> None:
    """gates = bias + weights @ inputs, for frames whose `count` inputs lie `stride` apart."""
    builder = emit.builder
    sums = [
        [cgutils.alloca_once_value(builder, emit.load(panel, gate)) for gate in range(GATES)]
        for _ in range(frames)
    ]
    with cgutils.for_range(builder, count) as loop:
        first = builder.gep(inputs, [loop.index])
        values = [emit.broadcast(emit.advance(first, stride, frame)) for frame in range(frames)]
        row = emit.advance(panel, loop.index, GATES * LANES)
        for gate in range(GATES):
            weights = emit.load(row, GATES + gate)  # past the biases
            for value, totals in zip(values, sums, strict=True):
                total = emit.multiply_add(weights, value, builder.load(totals[gate]))
                builder.store(total, totals[gate])
    for frame, totals in enumerate(sums):
        for gate, total in enumerate(totals):
            emit.store(builder.load(total), gates, frame * GATES + gate)


_sum_tile = _vector_code(partial(_write_sums, TILE_FRAMES))
_sum_frame = _vector_code(partial(_write_sums, 1))


@_vector_code
def _update_cell(emit: _Emitter, gates: Any, cell: Any) -> None:
    """The cell is kept times `TANH_SCALE`, ready for the logistic."""
    admit, keep, candidate = (emit.logistic(emit.load(gates, gate)) for gate in (0, 2, 3))
    candidate = emit.multiply_add(candidate, 2 * TANH_SCALE, -TANH_SCALE)
    emit.store(emit.multiply_add(admit, candidate, emit.builder.fmul(keep, emit.load(cell))), cell)


@_vector_code
def _update_hidden(emit: _Emitter, gates: Any, cell: Any, hidden: Any) -> None:
    squashed = emit.multiply_add(emit.logistic(emit.load(cell)), 2.0, -1.0)
    emit.store(emit.builder.fmul(emit.logistic(emit.load(gates, 1)), squashed), hidden)


@compiled
def _run(features: Floats, panels: Floats, states: Floats, gates: Floats, last: Floats) -> None:
    """Fill `last`, using `states` and `gates` as scratch.

    `states` has a row for each frame in three planes: two that take turns as old and new, and the
    cells. A row is a slot that ends with the features, then a slot for each layer. Each layer runs
    a tick behind the one below, so all its inputs lie side by side in the old plane.
    """
    count, channels, steps = features.shape
    layers, units, stride = len(panels), last.shape[1], states.shape[2]
    ticks = steps + layers - 1
    for start in range(0, count, GROUP_FRAMES):
        frames = min(GROUP_FRAMES, count - start)
        tiled = frames - frames % TILE_FRAMES
        states[:] = 0
        for tick in range(ticks):
            old = tick % 2
            for frame in range(frames if tick < steps else 0):
                for channel in range(channels):
                    value = features[start + frame, channel, tick]
                    states[old, frame, units - channels + channel] = value
            for layer in range(max(0, tick - steps + 1), min(layers, tick + 1)):
                slot = (layer + 1) * units
                below = units if layer else channels
                for panel in range(units // LANES):
                    weights, column = _at(panels, (layer, panel, 0, 0, 0)), slot + panel * LANES
                    for frame in range(0, tiled, TILE_FRAMES):
                        inputs = _at(states, (old, frame, slot - below))
                        _sum_tile(weights, inputs, below + units, stride, _at(gates, (frame, 0, 0)))
                    for frame in range(tiled, frames):
                        inputs = _at(states, (old, frame, slot - below))
                        _sum_frame(weights, inputs, below + units, 0, _at(gates, (frame, 0, 0)))
                    # Short loops of independent work keep the processor fuller than one long one.
                    for frame in range(frames):
                        _update_cell(_at(gates, (frame, 0, 0)), _at(states, (2, frame, column)))
                    for frame in range(frames):
                        cell = _at(states, (2, frame, column))
                        hidden = _at(states, (1 - old, frame, column))
                        _update_hidden(_at(gates, (frame, 0, 0)), cell, hidden)
        for frame in range(frames):
            for unit in range(units):
                last[start + frame, unit] = states[ticks % 2, frame, layers * units + unit]
