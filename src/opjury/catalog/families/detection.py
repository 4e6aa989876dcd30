"""Bounding boxes: suppression of overlapping ones, and their encoding relative to anchors."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot, between, indices
from opjury.catalog.operation import Family, Recipe, arguments, step

_SCORES = between(0.1, 1)
# Decoded boxes stay well inside an image of this size, so an API that clips them has nothing to do.
_CANVAS = (512, 512)


def _draw_detections(d: Draw) -> dict[str, Any]:
    """`x` holds the scores."""
    count = 2 + d.size(0, 9)
    return {
        "x": d.tensor((count,), _SCORES),
        "corners": d.tensor((count, 2), indices(4)),
        "sides": d.tensor((count, 2), between(1, 6, dtype="int32")),
    }


def _draw_overlaps(d: Draw) -> dict[str, Any]:
    """Overlaps are in eighths."""
    count = 2 + d.size(0, 9)
    symmetric = indices(9, repair=lambda eighths: np.minimum(eighths, eighths.T))
    return {"x": d.tensor((count,), _SCORES), "eighths": d.tensor((count, count), symmetric)}


def _greedy(
    scores: np.ndarray, clashes: np.ndarray, score_threshold: float = 0, top_k: int | None = None
) -> np.ndarray:
    if len(np.unique(scores)) < len(scores):
        raise ValueError("boxes of equal score have no order")
    kept: list[int] = []
    for box in np.argsort(-scores):
        if scores[box] > score_threshold and not clashes[box, kept].any():
            kept.append(int(box))
    return np.array(kept[:top_k], int)


def _suppress(
    x: np.ndarray, corners: np.ndarray, sides: np.ndarray, threshold: float, category_idxs: Any = None, **limits: Any
) -> np.ndarray:
    ends, areas = corners + sides, sides.prod(1)
    shared = (np.minimum(ends[:, None], ends) - np.maximum(corners[:, None], corners)).clip(0).prod(-1)
    rivals = True if category_idxs is None else category_idxs[:, None] == category_idxs
    return _greedy(x, rivals & (shared > threshold * (areas[:, None] + areas - shared)), **limits)


def _boxes(corners: np.ndarray, sides: np.ndarray, **_: Any) -> np.ndarray:
    return np.hstack([corners, corners + sides]).astype("float32")


def _paddle_call(x: np.ndarray, threshold: float, category_idxs: Any = None, top_k: Any = None, **args: Any) -> Any:
    return arguments(_boxes(**args), threshold, x, category_idxs, None if category_idxs is None else [0, 1, 2], top_k)


def _overlaps(eighths: np.ndarray) -> np.ndarray:
    return (eighths / 8).astype("float32")


def _overlap_steps(x: np.ndarray, eighths: np.ndarray, threshold: float) -> Any:
    limits = np.array(len(x), "int32"), np.array(threshold, "float32"), np.array(0, "float32")
    return [step("", _overlaps(eighths), x, *limits)]


def _ordered(boxes: np.ndarray) -> np.ndarray:
    return np.sort(boxes.reshape(-1, 2, 2), 1).reshape(-1, 4)


_BOXES = between(100, 116, repair=_ordered)


def _draw_coding(targets: Domain, d: Draw) -> dict[str, Any]:
    """`x` holds the anchors. A box includes both its corner pixels."""
    shape = (d.size(1, 9), 4)
    return {"x": d.tensor(shape, _BOXES), "y": d.tensor(shape, targets)}


def _centres_and_sides(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1


def _encode(x: np.ndarray, y: np.ndarray, spreads: tuple[float, ...], means: Any = 0) -> Any:
    (origins, units), (centres, sides) = _centres_and_sides(x), _centres_and_sides(y)
    return (np.hstack([(centres - origins) / units, np.log(sides / units)]) - means) / spreads


def _decode(x: np.ndarray, y: np.ndarray, spreads: tuple[float, ...], means: Any = 0) -> np.ndarray:
    (origins, units), deltas = _centres_and_sides(x), y * spreads + means
    centres, reach = origins + units * deltas[:, :2], (units * np.exp(deltas[:, 2:]) - 1) / 2
    return np.hstack([centres - reach, centres + reach])


def _exclusive(boxes: np.ndarray) -> np.ndarray:
    return boxes + np.array([0, 0, 1, 1], boxes.dtype)


_LIMITED = "It takes the scores second, and a limit on the number of boxes."
DETECTION = Family("image", category="image", dtypes=("float32",))
# No ratio of two small areas equals one of these thresholds.
SUPPRESSION = DETECTION.but(
    params={"threshold": (0.301, 0.101, 0.501)},
    options={"score_threshold": (0.503, 2.0), "top_k": (2, 1)},
    accuracy="exact",
)
# Differences of coordinates near 100 cancel.
CODING = DETECTION.but(
    params={"spreads": ((1.0, 1.0, 1.0, 1.0), (0.5, 0.25, 0.75, 0.125))},
    options={"means": ((0.25, -0.5, 0.125, -0.25),)},
    floor=100,
)

OPERATIONS = [
    SUPPRESSION(
        "non_max_suppression nms",
        _suppress,
        draw=_draw_detections,
        options={"category_idxs": lambda x, **_: [Slot(x.shape, indices(3, "int64"))]},
        recipes=(
            Recipe(
                "tensorflow.image.non_max_suppression",
                _LIMITED,
                call=lambda x, threshold, top_k=None, **args: arguments(_boxes(**args), x, top_k or len(x), threshold),
            ),
            Recipe(
                "paddle.vision.ops.nms",
                "It takes the scores last.",
                call=_paddle_call,
            ),
        ),
    ),
    SUPPRESSION(
        "non_max_suppression_overlaps",
        lambda x, eighths, threshold, **limits: _greedy(x, eighths > 8 * threshold, **limits),
        draw=_draw_overlaps,
        recipes=(
            Recipe(
                "tensorflow.image.non_max_suppression_overlaps",
                _LIMITED,
                call=lambda x, eighths, threshold, top_k=None: arguments(
                    _overlaps(eighths), x, top_k or len(x), threshold
                ),
            ),
            Recipe(
                "mindspore.ops.NonMaxSuppressionWithOverlaps",
                "It takes its limits as tensors.",
                call=lambda **_: arguments(),
                then=_overlap_steps,
            ),
        ),
    ),
    CODING(
        "encode_boxes",
        _encode,
        draw=partial(_draw_coding, _BOXES),
        recipes=(
            Recipe("mindspore.ops.bounding_box_encode", "It names the spreads `stds`.", rename={"spreads": "stds"}),
            Recipe(
                "paddle.vision.ops.box_coder",
                "By default a box excludes its far corner. It encodes every box against every anchor.",
                call=lambda x, y, spreads: arguments(_exclusive(x), list(spreads), _exclusive(y)),
                outputs="[out[0].diagonal().T]",
            ),
        ),
    ),
    CODING(
        "decode_boxes",
        _decode,
        draw=partial(_draw_coding, between(-1, 1)),
        recipes=(
            Recipe(
                "mindspore.ops.bounding_box_decode",
                "It clips the boxes to an image.",
                call=lambda x, y, spreads: arguments(x, y, _CANVAS, stds=spreads),
            ),
            Recipe(
                "paddle.vision.ops.box_coder",
                "It decodes a stack of sets of boxes, and is told that they are in pixels.",
                call=lambda x, y, spreads: arguments(x, list(spreads), y[None], "decode_center_size", False),
                outputs="[out[0][0]]",
            ),
        ),
    ),
]
