"""The formulas written plainly in float64 NumPy: the truth that the fast code is held to."""

import numpy as np
import torch

from data_gen import load_task


def small_task(**changes):
    values = {
        "size": [12, 16],
        "signal": {"kind": "gaussian", "amplitude": 1.0, "width": 1.5},
        "locations": [[3, 4], [8, 11]],
        "noise": {"kind": "gaussian", "sd": 2.0},
    }
    return load_task(values | changes)


def gaussian(rows, columns, centre, widths, degrees=0.0):
    dy, dx = rows[:, None] - centre[0], columns[None] - centre[1]
    angle = np.radians(degrees)
    u, v = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
    return np.exp(-(u**2) / (2 * widths[0] ** 2) - v**2 / (2 * widths[1] ** 2))


def blob_sum(rows, columns, blobs, model):
    total = np.zeros((len(rows), len(columns)))
    for row, column, cos, sin in np.asarray(blobs, dtype=float):
        dy, dx = rows[:, None] - row, columns[None] - column
        direction = np.arctan2(dy, dx) - np.arctan2(sin, cos)
        a, b = model.half_axes
        radius = a * b / np.hypot(b * np.cos(direction), a * np.sin(direction))
        total += np.exp(-model.alpha * np.hypot(dx, dy) ** model.beta / radius)
    return model.amplitude * total


def response(length, width, step=0.1):
    """Points along one axis, and the matrix that integrates a unit response over them."""
    points = np.arange(-6 * width - 1, length + 6 * width, step)
    distances = np.arange(length)[:, None] - points
    return points, step * np.exp(-(distances**2) / (2 * width**2)) / (width * np.sqrt(2 * np.pi))


def imaged(function, size, height, width):
    (rows, left), (columns, right) = (response(n, width) for n in size)
    return height * left @ function(rows, columns) @ right.T


def dense(covariance, size):
    pixels = size[0] * size[1]
    identity = torch.eye(pixels, dtype=torch.float64)
    return (covariance @ identity.view(pixels, *size)).flatten(1).numpy()


def dense_classes(task):
    absent, present = (dense(task.moments()[1][label], task.size) for label in (0, 1))
    return absent, present, task.signals()[0].flatten().numpy()


def divergence(channels, absent, present, shift):
    """The sum of the two Kullback-Leibler divergences of the channelized classes."""
    c2, c1, d = channels @ absent @ channels.T, channels @ present @ channels.T, channels @ shift

    def kl(p, q):
        ratio = np.linalg.solve(q, p)
        return (
            np.trace(ratio) - len(d) + d @ np.linalg.solve(q, d) - np.log(np.linalg.det(ratio))
        ) / 2

    return kl(c1, c2) + kl(c2, c1)


def texture_spectrum(correlation, size=(50, 50)):
    wrapped = (np.minimum(np.arange(n), n - np.arange(n)) for n in size)
    return 0.25**2 * np.fft.fft2(gaussian(*wrapped, (0, 0), (correlation, correlation))).real


def printed_gradients(channels, absent, present, shift):
    """Of KL1, KL2 and J, as in the paper but with the last two terms' signs corrected."""

    def of_kl(k1, k2):
        c1, c2 = (np.linalg.inv(channels @ k @ channels.T) for k in (k1, k2))
        projector = np.eye(len(k1)) - channels.T @ c2 @ channels @ k2
        main = c2 @ channels @ (k1 + np.outer(shift, shift)) @ projector
        return main, c2 @ channels @ k2 - c1 @ channels @ k1

    (main1, rest1), (main2, rest2) = of_kl(present, absent), of_kl(absent, present)
    return {"kl1": main1 + rest1, "kl2": main2 + rest2, "j": main1 + main2}
