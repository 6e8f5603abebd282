"""How two images of one object differ by calibration, and how that drifts along a scan."""

import numpy as np
import torch
from scipy.fft import dct, idct
from scipy.special import fdtri
from torch import Tensor

from data_gen.axes import Size, in_each_channel, offsets
from data_gen.io.image_set import ImageSet
from data_gen.shapes import monomials

Kinds = dict[str, Tensor]  # the images that span each kind, by its name
OFFSET, CURVED, GAIN = "an offset", "curved shading", "a gain"
MIN_SLICES, MAX_AVERAGED = 16, 100
FALSE_ALARM = 1e-3
SLOWEST = 4  # cosines along the scan, which give the level of the noise's own slow variation
CLIP = 1.2  # standard deviations of noise that are left in place of a drift


def shadings(size: Size, axes: int) -> Kinds:
    """Along the last `axes`, in each channel apart."""
    terms, ends = _polynomials(size[-axes:], 2)
    kinds = (in_each_channel(each, size) for each in terms.tensor_split(ends[:2]))
    return dict(zip((OFFSET, "shading", CURVED), kinds, strict=True))


def changes_of(phantom: Tensor, axes: int) -> Kinds:
    if min(phantom.shape[-2:]) < 3:
        return {}
    gains = in_each_channel(torch.ones(1, *phantom.shape[-axes:]), phantom.shape) * phantom
    return {GAIN: gains, "a shift": _slopes(phantom, axes)}


def edges_of(phantom: Tensor, axes: int) -> Tensor:
    """A mask of the pixels on and beside sharp edges, where a shift is more than a gradient."""
    slopes = _slopes(phantom, axes).norm(dim=0)
    steep = slopes > max(0.02 * slopes.max(), 5 * slopes.median())
    planes = steep.view(-1, *steep.shape[-2:]).float()
    return torch.nn.functional.max_pool2d(planes, 3, 1, 1).view_as(steep) > 0


def _slopes(image: Tensor, axes: int) -> Tensor:
    along = [axis for axis in range(-axes, 0) if image.shape[axis] > 1]
    return torch.stack(torch.gradient(image, dim=along))


def remove_drift(images: ImageSet, rows: np.ndarray, labels: np.ndarray) -> list[str]:
    """Take from some images whatever calibration changes slowly along each class. Returns a note.

    A drift would be an offset that differs from fold to fold. It is told from correlated slices,
    and from changing anatomy, by being much slower than the other smooth patterns are.
    """
    sides = [side for side in (labels == 0, labels > 0) if side.sum() >= MIN_SLICES]
    if not sides or min(images.size[-2:]) < 8:
        return []
    absent = rows[labels == 0]
    phantom = images[absent[:: -(-len(absent) // MAX_AVERAGED)]].mean(0).double()
    terms, ends = _polynomials(images.size[-2:], 4)
    terms = terms.view(len(terms), *[1] * (phantom.ndim - 2), *terms.shape[1:])
    terms = terms.expand(-1, *images.size)
    patterns = torch.cat([terms[: ends[2]], phantom[None], _slopes(phantom, 2)])
    values = images.cosines[rows].reshape(len(rows), -1).astype(float)
    for label in np.unique(labels):
        values[labels == label] -= values[labels == label].mean(axis=0)
    noise = np.concatenate([np.diff(values[side], axis=0) for side in sides]).std(axis=0)
    if not noise.all():
        return []
    spanned = images.cosines_of(torch.cat([patterns, terms[ends[2] :]])).flatten(1).numpy()
    basis, triangle = np.linalg.qr((spanned / noise).T)
    own, others = np.split(values / noise @ basis, [count := len(patterns)], axis=1)

    slow, root = _slow_cosines(own, sides)
    reference = [each[:SLOWEST] for each in _slow_cosines(others, sides)[0]]
    level = np.sqrt(max(0.5, np.square(reference).mean()))  # 0.5 for independent slices
    found = np.concatenate(slow) / level
    freedom = min(50, sum(side.sum() for side in sides) // 2 - count + 4)
    limit = count * fdtri(count, freedom, 1 - FALSE_ALARM / len(found))
    drift = (found - _clipped(found, limit)) * level @ root
    if not drift.any():
        return []
    amounts, solve = np.zeros((len(images), count)), np.linalg.pinv(triangle[:count, :count])
    for side, part in zip(sides, np.split(drift, [len(slow[0])]), strict=False):
        padded = np.pad(part, ((1, 0), (0, 0)))
        amounts[rows[side]] = idct(padded, n=side.sum(), axis=0, norm="ortho") @ solve.T
    images.subtract(torch.from_numpy(amounts), patterns)
    some = torch.from_numpy(amounts[:: -(-len(amounts) // MAX_AVERAGED)])
    most = (some @ patterns.flatten(1)).abs().max()
    return [f"The calibration drifts along the scan, by up to {most:.2g}. That was removed."]


def _slow_cosines(
    amounts: np.ndarray, sides: list[np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray]:
    """The slowest quarter of each side's cosines along the scan, in units of the steps between
    neighbours, and the matrix that undoes that scaling."""
    steps = np.concatenate([np.diff(amounts[side], axis=0) for side in sides])
    variances, directions = np.linalg.eigh(steps.T @ steps / len(steps))
    sizes = np.sqrt(variances.clip(1e-12 * variances.max()))
    slow = [dct(amounts[side], axis=0, norm="ortho")[1 : 1 + side.sum() // 4] for side in sides]
    return [each @ directions / sizes for each in slow], (directions * sizes).T


def _clipped(cosines: np.ndarray, limit: float) -> np.ndarray:
    """Each direction in which a row stands out is cut back to the size of noise. Taking all of it
    would leave less noise than the scanner has."""
    for _ in range(cosines.shape[1]):
        squares = np.square(cosines).sum(axis=1)
        if squares.max() < limit:
            break
        direction = cosines[squares.argmax()] / np.sqrt(squares.max())
        along = cosines @ direction
        excess = np.where(np.abs(along) > 2 * CLIP, along - CLIP * np.sign(along), 0)
        cosines = cosines - np.outer(excess, direction)
    return cosines


def _polynomials(size: Size, degree: int) -> tuple[Tensor, list[int]]:
    return monomials(offsets(size, [(n - 1) / 2 for n in size]) / max(size), degree)
