"""Connectionist temporal classification. Logits have the axes time, batch and class."""

from itertools import pairwise
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.losses import LOSS, REDUCTIONS
from opjury.catalog.operation import Recipe, arguments, step
from opjury.oracles.dtypes import WIDE_FLOATS

Labels = tuple[tuple[int, ...], ...]

# Some kernels multiply probabilities, which these logits keep within float32's range.
_LOGITS = Domain(bounds=(-20, 20))


def _frames_for(labels: tuple[int, ...]) -> int:
    return len(labels) + sum(a == b for a, b in pairwise(labels))


def _is_alignable(labels: Labels, lengths: tuple[int, ...], **_: Any) -> bool:
    return all(_frames_for(each) <= length for each, length in zip(labels, lengths, strict=True))


def _has_finite_loss(zero_infinity: bool = False, **args: Any) -> bool:
    return zero_infinity or _is_alignable(**args)


def draw_ctc(d: Draw) -> dict[str, Any]:
    """Every sequence is long enough for its labels, often only just: a repeated label needs a blank between.
    Now and then the first is one frame too short, which makes its loss infinite."""
    rows, classes, last = d.size(1, 3), d.choice(3, 4, 2, 9), d.flag()
    symbols = [symbol + (not last) for symbol in range(classes - 1)]
    labels, lengths = [], []
    for row in range(3):
        count = d.choice(2 + row % 2, 1, 3, 4, 0)
        chosen = tuple(symbols[(d.integer(0, 3) + (place + row) // 2) % len(symbols)] for place in range(4))[:count]
        labels.append(chosen)
        lengths.append(max(_frames_for(chosen), 1) + d.choice(2, 0, 1, 5))
    if d.choice(False, False, False, True):
        lengths[0] = max(_frames_for(labels[0]) - 1, 1)
    return {
        "x": d.tensor((max(lengths[:rows]) + d.integer(0, 1), rows, classes)),
        "labels": tuple(labels[:rows]),
        "lengths": tuple(lengths[:rows]),
        "blank": classes - 1 if last else 0,
        "reduction": d.choice(*REDUCTIONS),
    }


def _log_probabilities(x: np.ndarray) -> np.ndarray:
    wide = x.astype("longdouble")
    return np.asarray(wide - np.log(np.exp(wide).sum(-1, keepdims=True)), x.dtype)


def _likelihood(probabilities: np.ndarray, labels: tuple[int, ...], blank: int) -> Any:
    """The forward algorithm, over the labels with a blank on either side of each."""
    path = np.full(2 * len(labels) + 1, blank)
    path[1::2] = labels
    skips = np.concatenate([[False, True], path[2:] != path[:-2]])[: len(path)]
    reached = np.zeros(len(path) + 2, probabilities.dtype)
    reached[2] = 1
    for frame in probabilities[:, path]:
        reached[2:] = frame * (reached[2:] + reached[1:-1] + skips * reached[:-2])
    return reached[-2:].sum()


def ctc_loss(
    x: np.ndarray,
    labels: Labels,
    lengths: tuple[int, ...],
    blank: int,
    reduction: str,
    zero_infinity: bool = False,
    **_: Any,
) -> Any:
    probabilities = np.exp(_log_probabilities(x))
    losses = -np.log([_likelihood(probabilities[: lengths[row], row], each, blank) for row, each in enumerate(labels)])
    if zero_infinity:
        losses = np.where(np.isinf(losses), 0, losses)
    if reduction == "mean":
        return (losses / np.maximum([len(each) for each in labels], 1)).mean()
    return losses.sum() if reduction == "sum" else losses


def _targets(labels: Labels, blank: int) -> np.ndarray:
    """Padded with a label that is not the blank."""
    width, filler = max(1, *map(len, labels)), int(blank == 0)
    return np.array([[*each, *[filler] * (width - len(each))] for each in labels], "int32")


def _counts(labels: Labels, dtype: str = "int32") -> np.ndarray:
    return np.array([len(each) for each in labels], dtype)


def _inputs(x: np.ndarray, labels: Labels, lengths: tuple[int, ...], blank: int, normalise: bool) -> list[np.ndarray]:
    scores = _log_probabilities(x) if normalise else x
    return [scores, _targets(labels, blank), np.array(lengths, "int64"), _counts(labels, "int64")]


def _like_torch(function: str, layer: str, normalise: bool) -> tuple[Recipe, Recipe]:
    reason = f"It takes {'log-probabilities' if normalise else 'logits'}, padded labels and the lengths of both."
    when = _is_alignable if function.startswith("mindspore") else _has_finite_loss
    return (
        Recipe(
            function,
            reason,
            call=lambda reduction, **a: arguments(
                *_inputs(**a, normalise=normalise), blank=a["blank"], reduction=reduction
            ),
            when=when,
        ),
        Recipe(
            layer,
            reason,
            call=lambda blank, reduction, **_: arguments(blank=blank, reduction=reduction),
            then=lambda reduction, **a: [step("", *_inputs(**a, normalise=normalise))],
            when=when,
        ),
    )


def _torch_call(reduction: str, concatenated: bool = False, **args: Any) -> Any:
    scores, targets, *lengths = _inputs(**args, normalise=True)
    if concatenated:
        targets = np.array([label for each in args["labels"] for label in each], "int64")
    return arguments(scores, targets, *lengths, args["blank"], REDUCTIONS.index(reduction))


def _tensorflow_call(x: np.ndarray, labels: Labels, logits_time_major: bool = True, **args: Any) -> Any:
    logits, blank = x if logits_time_major else x.swapaxes(0, 1), args["blank"]
    lengths = _counts(labels), np.array(args["lengths"], "int32")
    return arguments(_targets(labels, blank), logits, *lengths, logits_time_major, blank_index=blank)


def draw_decoding(d: Draw) -> dict[str, Any]:
    steps, rows = d.size(2, 9), d.size(1, 3)
    lengths = tuple(max(steps - d.integer(0, 4), 1) for _ in range(3))[:rows]
    return {"x": d.tensor((steps, rows, d.choice(3, 4, 2, 9))), "lengths": lengths}


def greedy_decode(x: np.ndarray, lengths: tuple[int, ...], merge_repeated: bool) -> Any:
    """The row of each label that is emitted, and the label. The last class is the blank."""
    best = x.argmax(-1).T
    emitted = (best != x.shape[-1] - 1) & (np.arange(len(x)) < np.array(lengths)[:, None])
    if merge_repeated:
        emitted &= np.diff(best, prepend=-1) != 0
    return [np.nonzero(emitted)[0], best[emitted]]


def has_one_best(x: np.ndarray, **_: Any) -> Any:
    return ((x == x.max(-1, keepdims=True)).sum(-1) == 1).all()


_SEQUENCES = LOSS.but(dtypes=WIDE_FLOATS, domain=_LOGITS)

OPERATIONS = [
    _SEQUENCES(
        "ctc_loss connectionist_temporal_classification",
        ctc_loss,
        draw=draw_ctc,
        options={"zero_infinity": (True,), "logits_time_major": (False,), "concatenated": (True,)},
        # The mean divides each loss by the number of its labels.
        defined=lambda x, labels, reduction, **_: reduction != "mean" or all(labels),
        recipes=(
            *_like_torch("torch.nn.functional.ctc_loss", "torch.nn.CTCLoss", normalise=True),
            *_like_torch("mindspore.ops.ctc_loss", "mindspore.nn.CTCLoss", normalise=True),
            *_like_torch("paddle.nn.functional.ctc_loss", "paddle.nn.CTCLoss", normalise=False),
            Recipe(
                "torch.ctc_loss",
                "It takes log-probabilities, labels that are padded or concatenated, and the reduction as a number.",
                call=_torch_call,
                when=_has_finite_loss,
            ),
            Recipe(
                "tensorflow.nn.ctc_loss",
                "It takes the labels first, and does not reduce.",
                assume={"reduction": "none"},
                call=_tensorflow_call,
            ),
            Recipe("tensorflow.* keras.* chainer.*", "It documents no loss for too few frames.", when=_is_alignable),
            Recipe(
                "keras.ops.ctc_loss",
                "It takes the labels and the batch axis first, does not reduce, and computes in float32 on purpose.",
                assume={"reduction": "none"},
                dtypes=("float32",),
                call=lambda x, labels, lengths, blank, **_: arguments(
                    _targets(labels, blank), x.swapaxes(0, 1), _counts(labels), np.array(lengths, "int32"), blank
                ),
            ),
            Recipe(
                "chainer.functions.connectionist_temporal_classification",
                "It takes a list of frames, and its mean does not divide by the number of labels.",
                assume={"reduction": "none"},
                call=lambda x, labels, lengths, blank, **_: arguments(
                    list(x), _targets(labels, blank), blank, np.array(lengths, "int32"), _counts(labels), reduce="no"
                ),
            ),
        ),
    ),
    _SEQUENCES(
        "ctc_greedy_decode",
        greedy_decode,
        draw=draw_decoding,
        params={"merge_repeated": (True, False)},
        accuracy="exact",
        defined=has_one_best,
        recipes=(
            Recipe(
                "keras.ops.ctc_decode",
                "It takes the batch axis first, and pads the labels with -1.",
                dtypes=("float32",),
                call=lambda x, lengths, merge_repeated: arguments(
                    x.swapaxes(0, 1),
                    np.array(lengths, "int32"),
                    merge_repeated=merge_repeated,
                    mask_index=x.shape[-1] - 1,
                ),
                outputs="[np.nonzero(out[0][0] >= 0)[0], out[0][out[0] >= 0]]",
            ),
            Recipe(
                "mindspore.ops.ctc_greedy_decoder",
                "It gives the parts of a sparse tensor.",
                call=lambda x, lengths, merge_repeated: arguments(x, np.array(lengths, "int32"), merge_repeated),
                outputs="[out[0][:, 0], out[1]]",
            ),
        ),
    ),
]
