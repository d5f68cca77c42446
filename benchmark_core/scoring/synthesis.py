"""The picture of a fixed contrast that most excites a unit, by gradient ascent.

A model only has to predict: its gradient is measured by changing one pixel at a time. Pictures are
(y, x), in [0, 1], and their contrast is the RMS of their difference from one grey level.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

Respond = Callable[[np.ndarray], np.ndarray]  # from pictures, (picture, y, x), to (picture,)

NUDGE = 0.01  # far above float32's rounding, and small beside a picture's own contrast
CHECKS = np.array([1 / 4, 1 / 16])  # of a nudge
STRIDES = 0.5 ** np.arange(6)  # shares of the way from a picture to its gradient
SETTLED = 0.002  # of the response over that to plain grey: a step that gains less is the last


def most_exciting(
    respond: Respond, starts: Iterable[np.ndarray], grey: float, contrast: float, steps: int
) -> tuple[np.ndarray, bool] | None:
    """A picture that locally maximises the response, and whether it settled within `steps`.

    The ascent is from the first of `starts` at which the response has a gradient. If it has one at
    none of them, being flat or erratic there, the result is None.
    """
    fixed = partial(at_contrast, grey=grey, contrast=contrast)
    for start in (fixed(own - grey) for own in starts):
        if _holds(slope := gradient(respond, start), respond, start):
            break
    else:
        return None
    # The first step keeps nothing of the start, or what the unit ignores would stay in the picture.
    leaps = np.array([fixed(slope), fixed(-slope)])
    picture, settled = _climb(respond, leaps[respond(leaps).argmax()], grey, contrast, steps - 1)
    reached, at_start = respond(np.array([picture, start]))
    # A very selective unit may never recover from that leap.
    return (
        (picture, settled) if reached >= at_start else _climb(respond, start, grey, contrast, steps)
    )


def _climb(
    respond: Respond, picture: np.ndarray, grey: float, contrast: float, steps: int
) -> tuple[np.ndarray, bool]:
    """Each step goes as far towards the gradient, at the same contrast, as does most good."""
    blank, response = respond(np.array([np.full_like(picture, grey), picture]))
    for _ in range(steps):
        if not (slope := gradient(respond, picture)).any():
            return picture, True
        way = at_contrast(slope, grey, contrast) - picture
        options = np.array([at_contrast(picture + k * way - grey, grey, contrast) for k in STRIDES])
        gain = (tried := respond(options)).max() - response
        if gain > 0:
            picture, response = options[tried.argmax()], tried.max()
        if gain <= SETTLED * abs(response - blank):
            return picture, True
    return picture, False


def gradient(respond: Respond, picture: np.ndarray) -> np.ndarray:
    """The response's slope in each pixel, (y, x). Pixels move towards mid-grey, so none clips."""
    nudges = np.where(picture.ravel() > 0.5, -NUDGE, NUDGE)
    pictures = np.tile(picture.ravel().astype(np.float32), (1 + picture.size, 1))
    pictures[1 + np.arange(picture.size), np.arange(picture.size)] += nudges
    responses = respond(pictures.reshape(-1, *picture.shape))
    return ((responses[1:] - responses[0]) / nudges).reshape(picture.shape)


def at_contrast(pattern: np.ndarray, grey: float, contrast: float) -> np.ndarray:
    """`grey` plus as much of `pattern` as has this contrast once it is clipped to [0, 1].

    A pattern of very few pixels may fall short of it.
    """
    pattern, gain = np.asarray(pattern, float), 1.0
    for _ in range(100):
        picture = np.clip(grey + gain * pattern, 0, 1)
        found = np.sqrt(np.mean((picture - grey) ** 2))
        if found == 0 or abs(found / contrast - 1) < 1e-6:
            break
        gain *= contrast / found
    return picture


def _holds(slope: np.ndarray, respond: Respond, picture: np.ndarray) -> bool:
    """Whether it foretells smaller changes than those that measured it, as a true gradient does."""
    if not slope.any():
        return False
    moved = np.clip(
        picture + np.multiply.outer(NUDGE * CHECKS, slope / np.linalg.norm(slope)), 0, 1
    )
    foretold = np.tensordot(moved - picture, slope)
    before, *after = respond(np.array([picture, *moved]))
    return bool((np.abs(np.subtract(after, before) - foretold) < foretold / 2).all())
