"""Stacked LSTMs as one compiled loop whose working set stays in the first-level cache.

Vector lanes run across hidden units, so a single frame fills them, and a frame's arithmetic is the
same whatever shares its batch. Only the vector width and the number of frames held in registers
depend on the host.

Hidden states, and the weights that meet them, are stored in 32-bit words. A word is one float32,
or two int16 that x86 multiplies and sums in one instruction. All else is float32 either way.

Every activation is a multiple of `tanh(x / 2) = 2 * sigmoid(x) - 1`. Multiplications bound the
speed, so weights and cells are kept at the scale at which their activation needs the fewest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable
from numpy.typing import DTypeLike

from bandwatch.arrays import Array, Floats, aligned_empty
from bandwatch.compiled import compiled

GATES = 4
INPUT, OUTPUT, FORGET, CANDIDATE = range(GATES)  # in ONNX's order
GROUP_FRAMES = 24  # their states fit in the first-level cache beside one panel of weights


def _host() -> tuple[int, int, str | None]:
    """Lanes, the frames whose sums fit in registers, and the instruction for pairs of int16."""
    # Numba keys its cache by this same tuple, so cached code always fits the weights' layout.
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    has = set(features.split(","))
    if "+avx512bw" in has:
        return 16, 4, "avx512.vpdpwssds.512" if "+avx512vnni" in has else "avx512.pmaddw.d.512"
    if "+avx2" in has:
        return 8, 2, "avx512.vpdpwssds.256" if "+avxvnni" in has else "avx2.pmadd.wd"
    if triple.startswith("x86_64"):
        return 4, 2, "sse2.pmadd.wd"
    return 4, 4, None  # NEON multiplies four at a time in int16 too, so that would gain nothing


LANES, TILE_FRAMES, PAIR_PRODUCTS = _host()
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_ONE = cgutils.intp_t(1)


@dataclass(frozen=True)
class Curve:
    """A minimax fit of tanh(x / 2) as u * numerator / denominator, where u = gain * x."""

    numerator: tuple[float, ...]  # in falling powers of u**2
    denominator: tuple[float, ...]
    limit: float  # of u; past it the curve is flat
    gain: float = 1.0

    def times(self, height: float) -> "Curve":
        """That multiple of it, at the gain that makes both polynomials start with a 1."""
        degree = 2 * (len(self.numerator) - len(self.denominator)) + 1
        gain = (height * self.numerator[0] / self.denominator[0]) ** (1 / degree)
        above, below = (
            tuple(term / terms[0] * gain ** (2 * place) for place, term in enumerate(terms))
            for terms in (self.numerator, self.denominator)
        )
        return Curve(above, below, gain * self.limit, gain * self.gain)


FINE = Curve(  # within 3e-7
    (1.0, 6024.995, 4035189.8, 6.14524e8, 1.83423e10),
    (114.87594, 190642.05, 5.9540676e7, 4.286096e9, 3.66846e10),
    limit=17.0,
)
COARSE = Curve(  # within 1.3e-5
    (1.0, 319.66376, 11298.858), (0.01776847, 24.017292, 2521.6646, 22598.93), limit=12.0
)


@dataclass(frozen=True)
class Precision:
    """How states and weights are stored, and a curve that is as fine."""

    number: DTypeLike
    word: DTypeLike
    state_levels: int  # what is stored for a hidden state of 1
    curve: Curve

    @property
    def of_cell(self) -> Curve:
        return self.curve.times(1)

    @property
    def of_gates(self) -> tuple[Curve, ...]:
        """The forget gate's is always fine, since its error compounds step after step."""
        half = self.curve.times(0.5)
        return half, half, FINE.times(0.5), self.curve.times(2 * self.of_cell.gain)


FLOAT32 = Precision(np.float32, np.float32, state_levels=1, curve=FINE)
INT16 = Precision(np.int16, np.int32, state_levels=2**14, curve=COARSE)
PRECISIONS = (INT16, FLOAT32) if PAIR_PRODUCTS else (FLOAT32,)  # the fastest first


@dataclass(frozen=True)
class Layer:
    """One LSTM's parameters, with rows in ONNX's gate order."""

    input_weights: Floats  # (4 * units, inputs)
    recurrent_weights: Floats  # (4 * units, units)
    bias: Floats  # (4 * units,)


class LstmStack:
    """Layers that start from zero, all as wide as each other: a multiple of `LANES` units."""

    def __init__(self, layers: Sequence[Layer], precision: Precision) -> None:
        self._precision = precision
        units = layers[0].recurrent_weights.shape[1]
        self._channels = layers[0].input_weights.shape[1]
        words = units * np.dtype(precision.number).itemsize // 4  # of one state
        # A panel is all that `LANES` units need. Its weights have a row for each word of state, and
        # its terms are rows of floats: what a weight of 1 stands for, biases, and one per channel.
        shape = len(layers), units // LANES
        self._weights = aligned_zeros((*shape, 2 * words, GATES, LANES), precision.word)
        self._terms = aligned_zeros((*shape, 2 + self._channels, GATES, LANES), np.float32)
        by_gate = np.multiply([1, 1, 1, 2], [curve.gain for curve in precision.of_gates])
        gains = by_gate.repeat(units)[:, None]  # doubled for the candidate, which is tanh(x)
        for number, layer in enumerate(layers):
            table = gains * np.c_[layer.bias, layer.input_weights, layer.recurrent_weights]
            floats, weights = np.hsplit(table, [1 if number else 1 + self._channels])
            weights, step = _stored(weights / precision.state_levels, precision)
            _fill_panels(self._weights[number], weights.view(precision.word))
            _fill_panels(self._terms[number], np.hstack([step, floats]))

    def last_state(self, features: Floats) -> Floats:
        """From (n, channels, steps) to the top layer's last hidden state (n, units)."""
        if features.ndim != 3 or features.shape[1] != self._channels:
            raise ValueError(f"expected (n, {self._channels}, steps), not {features.shape}")
        features = np.ascontiguousarray(features, np.float32).view()
        features.flags.writeable = False  # or Numba would compile for both kinds of array
        last = _run(features, self._weights, self._terms).view(self._precision.number)
        return np.asarray(last * np.float32(1 / self._precision.state_levels))


def _stored(weights: Array, precision: Precision) -> tuple[Array, Array]:
    """Rows of weights as the precision's numbers, and what a 1 stands for in each row."""
    if precision is FLOAT32:
        return weights.astype(np.float32), np.ones((len(weights), 1))
    # The finest step at which every weight fits 16 bits, and no states can overflow a sum's 32.
    sizes, room_to_round = np.abs(weights), weights.shape[1]
    most_in_all = (2**31 - 1) // precision.state_levels - room_to_round
    step = np.maximum(sizes.max(axis=1) / (2**15 - 1), sizes.sum(axis=1) / most_in_all)[:, None]
    return np.rint(weights / np.where(step > 0, step, 1)).astype(np.int16, order="C"), step


def _fill_panels(panels: Array, table: Array) -> None:
    """Spread `table` (gates * units, rows) over the first rows of (panels, rows, gates, lanes)."""
    rows = table.shape[1]
    panels[:, :rows] = table.reshape(GATES, -1, LANES, rows).transpose(1, 3, 0, 2)


register_jitable(aligned_empty)


@register_jitable
def aligned_zeros(shape: tuple[int, ...], word: DTypeLike) -> Array:
    zeros = aligned_empty(shape, word)
    zeros.fill(0)
    return zeros


class Emitter:
    """Writes vector arithmetic as LLVM instructions. Its pointers are to single words."""

    def __init__(self, builder: Any, precision: Precision) -> None:
        self.builder, self.precision = builder, precision

    def _call(self, name: str, result: Any, *operands: Any) -> Any:
        """A Python float stands for a full vector."""
        vectors = [FLOATS(value) if isinstance(value, float) else value for value in operands]
        kind = ir.FunctionType(result, [vector.type for vector in vectors])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, vectors)

    def load(self, pointer: Any, number: int = 0) -> Any:
        kind = ir.VectorType(pointer.type.pointee, LANES)
        vectors = self.builder.bitcast(pointer, kind.as_pointer())
        return self.builder.load(self.builder.gep(vectors, [cgutils.intp_t(number)]), align=4)

    def store(self, vector: Any, pointer: Any, number: int = 0) -> None:
        vectors = self.builder.bitcast(pointer, vector.type.as_pointer())
        self.builder.store(vector, self.builder.gep(vectors, [cgutils.intp_t(number)]), align=4)

    def advance(self, pointer: Any, stride: Any, times: int) -> Any:
        return self.builder.gep(pointer, [self.builder.mul(stride, cgutils.intp_t(times))])

    def broadcast(self, pointer: Any) -> Any:
        word = self.builder.load(pointer)
        blank = ir.VectorType(word.type, LANES)(None)
        first = self.builder.insert_element(blank, word, cgutils.int32_t(0))
        return self.builder.shuffle_vector(first, first, INTEGERS(None))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        """a * b + c, fused where the processor can. Words of int16 add both their products."""
        if a.type != INTEGERS:
            return self._call(f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)
        instruction = f"llvm.x86.{PAIR_PRODUCTS}"
        # VNNI's saturating form: no sum needs that, but LLVM splits the plain form in two.
        if "vpdpwssds" in instruction:
            return self._call(instruction, INTEGERS, c, a, b)
        pairs = (self.builder.bitcast(x, ir.VectorType(ir.IntType(16), 2 * LANES)) for x in (a, b))
        return self.builder.add(self._call(instruction, INTEGERS, *pairs), c)

    def add_products(
        self, sums: list[Any], rows: Any, inputs: Any, count: Any, stride: Any, spacing: Any = _ONE
    ) -> Any:
        """sums[frame][gate] + rows @ inputs. Frames lie `stride` apart, their inputs `spacing`."""
        builder = self.builder
        slots = [[cgutils.alloca_once_value(builder, total) for total in frame] for frame in sums]
        with cgutils.for_range(builder, count) as loop:
            first = builder.gep(inputs, [builder.mul(loop.index, spacing)])
            values = [self.broadcast(self.advance(first, stride, n)) for n in range(len(sums))]
            row = self.advance(rows, loop.index, GATES * LANES)
            for gate in range(GATES):
                weights = self.load(row, gate)
                for value, frame in zip(values, slots, strict=True):
                    total = self.multiply_add(weights, value, builder.load(frame[gate]))
                    builder.store(total, frame[gate])
            last_block = builder.block
        self._keep_rolled(last_block.terminator)
        return [[builder.load(slot) for slot in frame] for frame in slots]

    def _keep_rolled(self, loop_end: Any) -> None:
        """Unrolled, integer sums are reordered until they no longer fit in the registers."""
        module = self.builder.module
        rule = module.add_metadata(["llvm.loop.unroll.disable"])
        loop = ir.MDValue(module, [], str(len(module.metadata)))
        loop.operands = loop, rule  # a loop's description starts with itself
        loop_end.set_metadata("llvm.loop", loop)

    def squash(self, x: Any, curve: Curve = FINE) -> Any:
        # As integers, floats of one sign sort by size; and integer units are the less busy ones.
        bits, limit = self.builder.bitcast(x, INTEGERS), curve.limit
        for least, bound in ("smin", limit), ("umin", -limit):
            bound_bits = self.builder.bitcast(FLOATS(bound), INTEGERS)
            bits = self._call(f"llvm.{least}.v{LANES}i32", INTEGERS, bits, bound_bits)
        x = self.builder.bitcast(bits, FLOATS)
        square = self.builder.fmul(x, x)
        above, below = (
            reduce(lambda total, term: self.multiply_add(total, square, term), map(FLOATS, terms))
            for terms in (curve.numerator, curve.denominator)
        )
        return self.builder.fdiv(self.builder.fmul(x, above), below)

    def activated(self, gates: Any, gate: int) -> Any:
        """A sigmoid, or the candidate at the cells' scale."""
        value = self.squash(self.load(gates, gate), self.precision.of_gates[gate])
        return value if gate == CANDIDATE else self.builder.fadd(value, FLOATS(0.5))


def vector_code(write: Callable[..., None]) -> Any:
    """Make `write(emitter, *arguments)` a statement that compiled code calls with the arguments.

    The first points to words, whose type decides the precision.
    """

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        arguments = cgutils.unpack_tuple(builder, packed[0])
        precision = FLOAT32 if arguments[0].type.pointee == FLOATS.element else INT16
        write(Emitter(builder, precision), *arguments)

    def statement(context: Any, *arguments: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(statement)


def _type_pointer(context: Any, array: Any, index: Any) -> Any:
    """A pointer to `array[index]`, which unlike a slice costs no reference counting."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        struct = context.make_array(array)(context, builder, values[0])
        position = cgutils.unpack_tuple(builder, values[1])
        return cgutils.get_item_pointer(context, builder, array, struct, position)

    return types.CPointer(array.dtype)(array, index), generate


at: Any = intrinsic(_type_pointer)


def _write_sums(
    frames: int, emit: Emitter, weights: Any, terms: Any, gates: Any, *sources: Any
) -> None:
    """gates = weights @ states + bias + features' terms. A source is as `add_products` takes."""
    builder = emit.builder
    states, features = (cgutils.unpack_tuple(builder, source) for source in sources)
    zero = emit.load(weights).type(None)
    sums = emit.add_products([[zero] * GATES] * frames, weights, *states)
    for totals in sums:
        for gate, total in enumerate(totals):
            total = builder.sitofp(total, FLOATS) if total.type == INTEGERS else total
            step, bias = emit.load(terms, gate), emit.load(terms, GATES + gate)
            totals[gate] = emit.multiply_add(total, step, bias)
    by_channel = emit.advance(terms, cgutils.intp_t(GATES * LANES), 2)
    for frame, totals in enumerate(emit.add_products(sums, by_channel, *features)):
        for gate, total in enumerate(totals):
            emit.store(total, gates, frame * GATES + gate)


sum_tile = vector_code(partial(_write_sums, TILE_FRAMES))
sum_frame = vector_code(partial(_write_sums, 1))


@vector_code
def _update_cell(emit: Emitter, _: Any, gates: Any, cell: Any) -> None:
    admit, keep, candidate = (emit.activated(gates, gate) for gate in (INPUT, FORGET, CANDIDATE))
    emit.store(emit.multiply_add(keep, emit.load(cell), emit.builder.fmul(admit, candidate)), cell)


@vector_code
def _update_state(emit: Emitter, state: Any, gates: Any, cell: Any) -> None:
    builder, show = emit.builder, emit.activated(gates, OUTPUT)
    squashed = emit.squash(emit.load(cell), emit.precision.of_cell)
    if emit.precision is INT16:
        # Adding this rounds to a whole number of levels, which it leaves in the low bits.
        rounded = emit.multiply_add(show, squashed, 3 * 2**22 / INT16.state_levels)
        bits = builder.bitcast(rounded, INTEGERS)
        emit.store(builder.trunc(bits, ir.VectorType(ir.IntType(16), LANES)), state)
    else:
        emit.store(builder.fmul(show, squashed), state)


@compiled
def _run(features: Floats, weights: Array, terms: Floats) -> Array:
    """The words of the top layer's last state (n, words).

    `states` has two planes that take turns as old and new, with a row for each frame and in it a
    slot for each layer. Each layer runs a tick behind the one below, so all the states that it
    reads lie side by side in the old plane.
    """
    count, channels, steps = features.shape
    layers, panels = weights.shape[:2]
    words, group = weights.shape[2] // 2, min(count, GROUP_FRAMES)
    stride, ticks = layers * words, steps + layers - 1
    states = aligned_zeros((2, group, stride), weights.dtype)
    cells = aligned_zeros((layers, panels, group, LANES), np.float32)
    gates = aligned_zeros((panels, group, GATES, LANES), np.float32)
    last = np.empty((count, words), weights.dtype)
    for start in range(0, count, GROUP_FRAMES):
        frames = min(GROUP_FRAMES, count - start)
        tiled = frames - frames % TILE_FRAMES
        states[:] = 0
        cells[:] = 0
        for tick in range(ticks):
            old = tick % 2
            for layer in range(max(0, tick - steps + 1), min(layers, tick + 1)):
                first = max(layer - 1, 0) * words
                read, fed = (2 * words, 0) if layer else (words, channels)
                for panel in range(panels):
                    rows = at(weights, (layer, panel, 0, 0, 0))
                    floats = at(terms, (layer, panel, 0, 0, 0))
                    for frame in range(0, tiled, TILE_FRAMES):
                        seen = at(states, (old, frame, first)), read, stride
                        given = at(features, (start + frame, 0, tick)), fed, channels * steps, steps
                        sum_tile(rows, floats, at(gates, (panel, frame, 0, 0)), seen, given)
                    for frame in range(tiled, frames):
                        seen = at(states, (old, frame, first)), read, stride
                        given = at(features, (start + frame, 0, tick)), fed, channels * steps, steps
                        sum_frame(rows, floats, at(gates, (panel, frame, 0, 0)), seen, given)
                # Short loops of independent work keep the processor fuller than one long one.
                for panel in range(panels):
                    for frame in range(frames):
                        cell = at(cells, (layer, panel, frame, 0))
                        _update_cell(at(states, (0, 0, 0)), at(gates, (panel, frame, 0, 0)), cell)
                for panel in range(panels):
                    column = layer * words + panel * words // panels
                    for frame in range(frames):
                        cell = at(cells, (layer, panel, frame, 0))
                        state = at(states, (1 - old, frame, column))
                        _update_state(state, at(gates, (panel, frame, 0, 0)), cell)
        for frame in range(frames):
            for word in range(words):
                last[start + frame, word] = states[ticks % 2, frame, stride - words + word]
    return last
