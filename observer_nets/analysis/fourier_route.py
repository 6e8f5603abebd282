"""Each scan's NPS and TTF, and the d′ that they predict for its inserts."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from observer_nets import fourier, roc
from observer_nets.analysis.findings import Curve, Fourier, Interval, RunResult
from observer_nets.analysis.system import System
from observer_nets.fourier.detection import npw_d_prime
from observer_nets.fourier.resolution import Edge

NPW = "npw"
MATTERS = 0.1  # in ln d′. The two routes differ by less for a linear system
CLEAR = 5.0  # standard errors of an insert's contrast, for its edge to give a TTF


def add_fourier(
    systems: Sequence[System],
    runs: Sequence[RunResult],
    d_primes: Mapping[tuple[str, str], roc.Statistic],
    level: float,
) -> None:
    """As in Report 233, a scan has one TTF, from its clearest insert, and it serves for all."""
    scans: dict[object, list[_Insert]] = {}
    for system, run in zip(systems, runs, strict=True):
        if "nps" in system.measures:
            scan = next(iter(system.observers.values())).origin
            scans.setdefault(scan, []).append(_Insert(system.measures, run))
    count = sum(map(len, scans.values()))
    for inserts in scans.values():
        clearest = max(inserts, key=lambda x: x.clarity)
        ttf = clearest.ttf()
        for insert in inserts:
            found = insert.run.fourier = insert.findings(ttf, clearest, level)
            if found.d_prime is not None and (npw := d_primes.get((insert.run.name, NPW))):
                low, high = npw.interval(1 - (1 - level) / count)
                apart = abs(found.d_prime - npw.value) > MATTERS * found.d_prime
                found.agrees_with_npw = not apart or low <= found.d_prime <= high


class _Insert:
    def __init__(self, measures: Mapping[str, np.ndarray], run: RunResult) -> None:
        self.run, self._pixel = run, float(measures.get("pixel_mm", 1))
        self._unit = "mm" if "pixel_mm" in measures else "pixel"
        power = measures["nps"].astype(float) * self._pixel**2
        axes = [np.fft.fftshift(np.fft.fftfreq(n, self._pixel)) for n in power.shape]
        self._nps, self._diameter = fourier.Nps(power, *axes), float(measures["diameter"])
        of_mean = fourier.Nps(power * measures["variance_share"], *axes)
        self._seen = (
            measures["difference"],
            measures["centre"].tolist(),
            self._diameter,
            self._pixel,
            of_mean,
        )
        self._edge = edge = Edge(*self._seen)
        shape = edge.disc * np.exp(-2 * (math.pi * edge.f) ** 2) * edge.root
        self.clarity = abs(shape @ (edge.data.real * edge.root)) / np.linalg.norm(shape)

    def ttf(self) -> fourier.Ttf:
        return fourier.ttf(*self._seen)

    def findings(self, ttf: fourier.Ttf, source: "_Insert", level: float) -> Fourier:
        nps, (frequencies, power) = self._nps, self._nps.radial()
        found = Fourier(
            length_unit=self._unit, noise=nps.noise, mean_frequency=nps.mean_frequency,
            nps=Curve(frequencies.tolist(), power.tolist()),
        )  # fmt: skip
        if source.clarity < CLEAR or not ttf.contrast or np.abs(ttf.values).max() > 3:
            return found
        shown, z = ttf.frequencies <= 0.5 / self._pixel, ndtri((1 + level) / 2)
        curve = (np.asarray(x)[shown].tolist() for x in (ttf.frequencies, ttf.values, ttf.se))
        found.ttf, found.ttf_from = Curve(*curve), source.run.name
        found.f50 = Interval(value=ttf.f50, ci=(ttf.falls_to(0.5, -z), ttf.falls_to(0.5, z)))
        found.contrast = self._edge.contrast(ttf.at(self._edge.f / self._pixel))
        radii = np.hypot(nps.down[:, None], nps.across)
        task = found.contrast * fourier.disc_spectrum(radii, self._diameter * self._pixel)
        cell = np.diff(nps.down)[0] * np.diff(nps.across)[0]
        found.d_prime = npw_d_prime(task * ttf.at(radii), nps.power, cell)
        return found
