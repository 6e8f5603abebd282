"""Scans of a low-contrast phantom by a linear CT, whose NPS, TTF and dose saving are known."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import fft, signal, special

INSERTS = ((17.3, 18.6, 5.0, 18.0), (44.8, 43.1, 10.0, -8.0))  # row, column, diameter, contrast
NOISE = 20.0  # at a dose of 100


@dataclass(frozen=True)
class Phantom:
    """The noise is a ramp under the square of the TTF, which is Gaussian, and goes as 1 / dose.

    With `rough`, the inserts lie in a cylinder of water in air, whose noise is lower. Each scan
    then has its own offset and shift, and drifts, and neighbouring slices correlate by 0.3.
    """

    size: int = 64
    inserts: tuple[tuple[float, float, float, float], ...] = INSERTS
    blur: float = 0.8
    rough: bool = False

    def ttf(self, f: np.ndarray) -> np.ndarray:
        return np.exp(-2 * (np.pi * self.blur * f) ** 2)

    def nps(self, f: np.ndarray, dose: float = 100) -> np.ndarray:
        shape, whole = ((x + 0.01) * self.ttf(x) ** 2 for x in (f, self.frequencies))
        return shape / whole.mean() * NOISE**2 * 100 / dose

    @functools.cached_property
    def frequencies(self) -> np.ndarray:
        return np.hypot(*np.meshgrid(*[fft.fftfreq(self.size)] * 2))

    def disc(self, row: float, column: float, diameter: float, contrast: float) -> np.ndarray:
        x, f = np.pi * diameter * self.frequencies + 1e-9, fft.fftfreq(self.size)
        phase = np.exp(-2j * np.pi * (row * f[:, None] + column * f))
        spectrum = contrast * np.pi * diameter**2 / 2 * special.j1(x) / x
        return fft.ifft2(spectrum * self.ttf(self.frequencies) * phase).real

    def npw(self, insert: int, dose: float = 100) -> float:
        """The d′ of the NPW observer."""
        power = np.abs(fft.fft2(self.disc(*self.inserts[insert]))) ** 2
        return power.sum() / np.sqrt((power * self.nps(self.frequencies, dose)).sum()) / self.size

    def scan(self, count: int, dose: float, present: bool, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal((count, self.size, self.size), np.float32)
        if self.rough:
            white[1:] *= np.sqrt(1 - 0.3**2)
            white = signal.lfilter([1], [1, -0.3], white, axis=0)
        gain = np.sqrt(self.nps(self.frequencies, dose))[:, : self.size // 2 + 1]
        images = fft.irfft2(fft.rfft2(white) * gain.astype(np.float32), white.shape[1:])
        if self.rough:
            row, column = self.size / 2 + 0.1 * rng.normal(size=2)
            water = self.disc(row, column, 0.94 * self.size, 1)
            drift = 2 * rng.normal() + rng.normal() * np.linspace(-1, 1, count)[:, None, None]
            images = images * (0.4 + 0.6 * water) + 1000 * (water - 1) + drift
        return (images + present * sum(self.disc(*x) for x in self.inserts)).astype(np.float32)

    def write_study(
        self,
        folder: Path,
        savings: dict[str, float],
        slices: int,
        seed: int,
        doses: tuple[float, ...] = (25, 50, 100),
    ) -> dict[str, str]:
        """A system with a saving has the noise of so much more dose. Returns the patterns."""
        rng = np.random.default_rng(seed)
        for system, saving in savings.items():
            for dose in doses:
                (own := Path(folder, system, f"dose_{dose}")).mkdir(parents=True, exist_ok=True)
                for side, count in (("absent", slices), ("present", slices)):
                    images = self.scan(count, dose / (1 - saving), side == "present", rng)
                    np.save(own / f"{side}.npy", images)
        return {x: f"{folder}/{{system}}/dose_{{dose}}/{x}.npy" for x in ("absent", "present")}
