"""Detectability from curves, as in AAPM Report 233: the NPS, the TTF and d′. It needs no torch."""

from observer_nets.fourier.detection import d_prime
from observer_nets.fourier.noise import Nps, nps
from observer_nets.fourier.resolution import Ttf, disc_spectrum, ttf

__all__ = ["Nps", "Ttf", "d_prime", "disc_spectrum", "nps", "ttf"]
