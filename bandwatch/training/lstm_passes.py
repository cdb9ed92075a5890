"""An LSTM layer's forward and backward passes on the CPU, about 1.5 times as fast as PyTorch's.

A step is one product of `seen`, which is the last state, the input and a 1 side by side, with the
weights. As in `models.lstm_kernel`, every activation is `squash(x) = tanh(x / 2)`.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numba.core import cgutils
from numba.extending import register_jitable
from torch import Tensor, nn

from bandwatch.arrays import Floats
from bandwatch.compiled import compiled
from bandwatch.models.lstm_kernel import (
    FLOATS,
    GATES,
    LANES,
    Emitter,
    aligned_zeros,
    at,
    vector_code,
)

TILE_ROWS, TILE_VECTORS = 4, 2
TILE_COLUMNS = TILE_VECTORS * LANES
GROUP_FRAMES = 32  # a thread's share of a batch, whatever the number of threads
ONE, HALF = np.float32(1), np.float32(0.5)  # a Python float would widen the arithmetic


def lstm_states(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """As `lstm(inputs)[0]`, from (steps, n, channels) to (steps, n, units), with gradients."""
    for layer, (from_inputs, from_state, bias, second_bias) in enumerate(lstm.all_weights):
        weights = torch.cat([from_state, from_inputs, (bias + second_bias)[:, None]], dim=1)
        admit, keep, candidate, show = weights.chunk(GATES)
        weights = torch.cat([admit, keep, 2 * candidate, show]).T.contiguous()
        inputs = nn.functional.dropout(inputs, lstm.dropout if layer else 0, lstm.training)
        inputs = _Layer.apply(inputs, weights)
    return inputs


def suits(lstm: nn.LSTM, inputs: Tensor) -> bool:
    return inputs.is_cpu and lstm.hidden_size % TILE_COLUMNS == 0


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor) -> Tensor:
        given, table = inputs.detach().contiguous().numpy(), _padded(weights, weights.shape[1])
        states = torch.empty(*given.shape[:2], table.shape[1] // GATES)
        out, starts = states.numpy(), range(0, given.shape[1], GROUP_FRAMES)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            context.groups = list(pool.map(lambda at: _forward(given, table, at, out), starts))
        context.weights, context.channels = weights.detach(), given.shape[2]
        return states

    @staticmethod
    def backward(context: Any, *of_outputs: Tensor) -> tuple[Tensor | None, Tensor]:
        of_states = of_outputs[0].contiguous().numpy()
        steps, count, units = of_states.shape
        channels = context.channels if context.needs_input_grad[0] else 0
        table = _padded(context.weights[: units + channels].T, units + channels)
        of_inputs = torch.empty(steps, count, channels)
        out = of_inputs.numpy()

        def of_group(number: int) -> Floats:
            seen, gates, cells = context.groups[number]
            return _backward(seen, gates, cells, table, of_states, number * GROUP_FRAMES, out)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            of_weights = np.sum(list(pool.map(of_group, range(len(context.groups)))), axis=0)
        return of_inputs if channels else None, torch.from_numpy(of_weights[: len(context.weights)])


def _padded(weights: Tensor, columns: int) -> Floats:
    table = aligned_zeros((len(weights), _whole(columns, TILE_COLUMNS)), np.float32)
    table[:, :columns] = weights.detach().numpy()
    return table


@register_jitable
def _whole(count: int, tile: int) -> int:
    return -(-count // tile) * tile


@vector_code
def _tile(emit: Emitter, total: Any, left: Any, right: Any, *sizes: Any) -> None:
    """A tile of total (+)= left @ right. `left` has any strides; the others' rows are `width`."""
    builder = emit.builder
    down, across, depth, width, keep = sizes
    rows = [emit.advance(total, width, row) for row in range(TILE_ROWS)]
    sums = [
        [
            cgutils.alloca_once_value(builder, builder.select(keep, emit.load(r, v), FLOATS(None)))
            for v in range(TILE_VECTORS)
        ]
        for r in rows
    ]
    with cgutils.for_range(builder, depth) as loop:
        column = builder.gep(left, [builder.mul(loop.index, across)])
        line = builder.gep(right, [builder.mul(loop.index, width)])
        vectors = [emit.load(line, vector) for vector in range(TILE_VECTORS)]
        for row, slots in enumerate(sums):
            value = emit.broadcast(emit.advance(column, down, row))
            for vector, slot in zip(vectors, slots, strict=True):
                builder.store(emit.multiply_add(value, vector, builder.load(slot)), slot)
    for pointer, slots in zip(rows, sums, strict=True):
        for vector, slot in enumerate(slots):
            emit.store(builder.load(slot), pointer, vector)


@vector_code
def _squash(emit: Emitter, source: Any, target: Any) -> None:
    emit.store(emit.squash(emit.load(source)), target)


@compiled
def _multiply(left: Floats, right: Floats, total: Floats, keep: bool) -> None:
    sizes = left.strides[0] // 4, left.strides[1] // 4, len(right), total.shape[1]
    for column in range(0, total.shape[1], TILE_COLUMNS):
        for row in range(0, len(total), TILE_ROWS):
            corners = at(total, (row, column)), at(left, (row, 0)), at(right, (0, column))
            _tile(*corners, *sizes, keep)


@compiled
def _squash_all(source: Floats, target: Floats) -> None:
    for row in range(len(source)):
        for column in range(0, source.shape[1], LANES):
            _squash(at(source, (row, column)), at(target, (row, column)))


@compiled
def _forward(
    inputs: Floats, weights: Floats, start: int, states: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fill one group's `states`. Gives each step's `seen`, squashed gates, and doubled cells."""
    steps, count, channels = inputs.shape
    units, frames = states.shape[2], min(GROUP_FRAMES, count - start)
    rows = _whole(frames, TILE_ROWS)
    seen = np.zeros((steps + 1, rows, _whole(len(weights), TILE_ROWS)), np.float32)
    gates = np.empty((steps, rows, GATES * units), np.float32)
    cells = np.zeros((steps + 1, rows, units), np.float32)
    squashed = np.empty((rows, units), np.float32)
    for step in range(steps):
        for frame in range(frames):
            for channel in range(channels):
                seen[step, frame, np.uintp(units + channel)] = inputs[
                    step, np.uintp(start + frame), channel
                ]
            seen[step, frame, units + channels] = 1
        _multiply(seen[step], weights, gates[step], False)
        _squash_all(gates[step], gates[step])
        now = gates[step].reshape(rows, GATES, units)
        old, new = cells[step], cells[step + 1]
        for frame in range(frames):
            for unit in range(units):
                admit, keep, candidate = (
                    now[frame, 0, unit],
                    now[frame, 1, unit],
                    now[frame, 2, unit],
                )
                new[frame, unit] = (
                    HALF * (ONE + keep) * old[frame, unit] + (ONE + admit) * candidate
                )
        _squash_all(new, squashed)
        following, shown = seen[step + 1], states[step, start:]
        for frame in range(frames):
            for unit in range(units):
                state = HALF * (ONE + now[frame, 3, unit]) * squashed[frame, unit]
                following[frame, unit] = shown[frame, unit] = state
    return seen, gates, cells


@compiled
def _backward(
    seen: Floats,
    gates: Floats,
    cells: Floats,
    transposed: Floats,
    of_states: Floats,
    start: int,
    of_inputs: Floats,
) -> Floats:
    """Fill one group's `of_inputs`, and give its `of_weights`. `of_x` is the gradient by x."""
    steps, count, units = of_states.shape
    rows, frames = gates.shape[1], min(GROUP_FRAMES, count - start)
    of_weights = np.zeros((seen.shape[2], GATES * units), np.float32)
    of_seen = np.zeros((rows, transposed.shape[1]), np.float32)
    of_cells = np.zeros((rows, units), np.float32)
    of_sums = np.zeros((rows, GATES * units), np.float32)
    of_gates, squashed = of_sums.reshape(rows, GATES, units), np.empty((rows, units), np.float32)
    for step in range(steps - 1, -1, -1):
        _squash_all(cells[step + 1], squashed)
        now, old = gates[step].reshape(rows, GATES, units), cells[step]
        given, passed = of_states[step, start:], of_inputs[step, start:]
        for frame in range(frames):
            for unit in range(units):
                show, cell = now[frame, 3, unit], squashed[frame, unit]
                of_state = HALF * (given[frame, unit] + of_seen[frame, unit])
                of_gates[frame, 3, unit] = of_state * cell
                of_cells[frame, unit] += of_state * (ONE + show) * _slope(cell)
            for unit in range(units):
                of_gates[frame, 0, unit] = of_cells[frame, unit] * now[frame, 2, unit]
            for unit in range(units):
                of_gates[frame, 2, unit] = of_cells[frame, unit] * (ONE + now[frame, 0, unit])
            for unit in range(units):
                half = HALF * of_cells[frame, unit]
                of_gates[frame, 1, unit] = half * old[frame, unit]
                of_cells[frame, unit] = half * (ONE + now[frame, 1, unit])
        flat, activations = of_sums.reshape(-1), gates[step].reshape(-1)
        for number in range(len(flat)):
            flat[number] *= _slope(activations[number])
        _multiply(seen[step].T, of_sums, of_weights, True)
        _multiply(of_sums, transposed, of_seen, False)
        for frame in range(frames):
            for channel in range(passed.shape[1]):
                passed[frame, channel] = of_seen[frame, np.uintp(units + channel)]
    return of_weights


@register_jitable
def _slope(squashed: float) -> Any:
    """The derivative of `squash`, from its value."""
    return HALF * (ONE - squashed * squashed)
