"""Recurrent layers, Fourier transforms, and the decoding and losses of sequences."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._formats.programs.items import bounded
from yuloh._formats.programs.operators.table import Ints, borrowed, defines, forward
from yuloh._ops import creation, shaping, slicing
from yuloh._ops.nn import alignment_losses, dropouts, sequences
from yuloh._ops.nn.recurrence import Mode, Weights, cell_sweep
from yuloh._ops.spectral import fourier, short_time

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Norm: TypeAlias = Literal["backward", "forward", "ortho"]

forward(short_time, "frame(x; frame_length, hop_length, axis) overlap_add(x; hop_length, axis)")
forward(sequences, "gather_tree(ids, parents)")


@defines(eager=True)
def _rnn(
    x: Tensor, first: list[Tensor], weights: list[Tensor], lengths: Tensor | None = None,
    _dropout_state: Tensor | None = None, *, dropout_prob: float = 0.0, is_bidirec: bool,
    num_layers: int, mode: Mode, is_test: bool,
) -> tuple[Tensor, None, list[Tensor]]:  # fmt: skip
    ways = 2 if is_bidirec else 1
    if len(weights) != 4 * ways * num_layers or len(first) != (2 if mode == "LSTM" else 1):
        raise ValueError(f"{len(weights)} weights and {len(first)} states do not fit the layers")
    matrices, biases = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    live = None
    if lengths is not None:
        mask = sequences.sequence_mask(lengths, shape_of(x)[0], dtypes.bool)
        live = shaping.unsqueeze(shaping.t(mask), -1)
    ends = []
    for layer in range(num_layers):
        if layer and not is_test:
            x = dropouts.dropout(x, dropout_prob)
        outputs = []
        for way in range(ways):
            cell = layer * ways + way
            own = Weights(*matrices[2 * cell :][:2], *biases[2 * cell :][:2], None)  # type: ignore[call-arg]  # two of each
            y, last = cell_sweep(mode, x, tuple(s[cell] for s in first), own, live, way == 1)
            outputs.append(y)
            ends.append(last)
        x = slicing.concat(outputs, -1) if is_bidirec else outputs[0]
    return x, None, [slicing.stack(states) for states in zip(*ends, strict=True)]


@defines()
def _sequence_mask(x: Tensor, max_len: int = -1, *, out_dtype: DType) -> Tensor:
    return sequences.sequence_mask(x, None if max_len == -1 else max_len, out_dtype)


@defines()
def _fft_c2c(x: Tensor, *, axes: Ints, normalization: Norm, forward: bool) -> Tensor:
    return (fourier.fftn if forward else fourier.ifftn)(x, None, axes, normalization)


@defines()
def _fft_r2c(
    x: Tensor, *, axes: Ints, normalization: Norm, forward: bool, onesided: bool
) -> Tensor:
    if not onesided:
        return _fft_c2c(x, axes=axes, normalization=normalization, forward=forward)
    return (fourier.rfftn if forward else fourier.ihfftn)(x, None, axes, normalization)


@defines()
def _fft_c2r(
    x: Tensor, *, axes: Ints, normalization: Norm, forward: bool, last_dim_size: int = 0
) -> Tensor:
    lengths = [*(shape_of(x)[axis] for axis in axes[:-1]), last_dim_size] if last_dim_size else None
    return (fourier.hfftn if forward else fourier.irfftn)(x, lengths, axes, normalization)


@defines()
def _stft(
    x: Tensor, window: Tensor, *, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> Tensor:
    return short_time.stft(
        x, n_fft, hop_length, window=window, center=False, normalized=normalized, onesided=onesided
    )


@defines()
def _warpctc(
    logits: Tensor, label: Tensor, logits_length: Tensor, labels_length: Tensor, *, blank: int,
    norm_by_times: bool = False,
) -> Tensor:  # fmt: skip
    loss = alignment_losses.ctc_loss(
        logits, label, logits_length, labels_length, blank, "none", norm_by_times
    )
    return shaping.unsqueeze(loss, -1)


@defines()
def _warprnnt(
    x: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor, *, blank: int,
    fastemit_lambda: float,
) -> Tensor:  # fmt: skip
    return alignment_losses.rnnt_loss(
        x, label, input_lengths, label_lengths, blank, fastemit_lambda, "none"
    )


@defines()
def _edit_distance(
    guess: Tensor, truth: Tensor, guess_length: Tensor | None = None,
    truth_length: Tensor | None = None, *, normalized: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    distance, count = sequences.edit_distance(
        guess, truth, normalized, None, guess_length, truth_length
    )
    return as_type(count, dtypes.int64), distance


@defines()
def _row_conv(x: Tensor, filter: Tensor) -> Tensor:
    steps, reach = shape_of(x)[1], bounded(shape_of(filter)[0])
    beyond = creation.zeros((shape_of(x)[0], reach, shape_of(x)[2]), x.dtype, device=x.place)
    padded = slicing.concat([x, beyond], 1)
    return sum((padded[:, i : i + steps] * filter[i] for i in range(1, reach)), x * filter[0])


@defines(package="yuloh.text")
def _viterbi_decode(
    potentials: Tensor, transitions: Tensor, lengths: Tensor, *, include_bos_eos_tag: bool
) -> tuple[Tensor, Tensor]:
    decode = borrowed("yuloh.text").viterbi_decode
    scores, paths = decode(potentials, transitions, lengths, include_bos_eos_tag)
    return scores, paths
