"""The five figures of merit of Kupinski and Clarkson (2015), for Gaussian channel outputs.

Each is differentiable, and is unchanged when the channels T are replaced by M·T. Diagonal moments
may have leading batch dimensions.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from observer_nets.observers.channel_moments import ChannelMoments, DiagonalMoments

Moments = ChannelMoments | DiagonalMoments
Merit = Callable[[Moments], Tensor]


def kl1(moments: Moments) -> Tensor:
    """D(p₁‖p₂) = ½[tr C₂⁻¹C₁ − L + dᵀC₂⁻¹d − ln det C₂⁻¹C₁]."""
    return (moments.excess() - moments.log_det_ratio()) / 2


def kl2(moments: Moments) -> Tensor:
    """D(p₂‖p₁)."""
    return kl1(moments.swapped())


def j(moments: Moments) -> Tensor:
    """KL1 + KL2, in which the determinants cancel."""
    return (moments.excess() + moments.swapped().excess()) / 2


def g0(moments: Moments) -> Tensor:
    """G(0): four times the Bhattacharyya distance."""
    return -2 * _log_generating_power(moments, moments[0].new_zeros(1))[..., 0]


def auc(moments: Moments) -> Tensor:
    """1 − (1/4π)∫|⟨exp((½ + iα)λ)⟩₂|² dα/(α² + ¼), the AUC of the channels' ideal observer."""
    return 1 - torch.exp(-log_accuracy(moments)) / 2


def log_accuracy(moments: Moments) -> Tensor:
    """−ln(2·(1 − AUC)). It has the AUC's maxima, and keeps a slope where the AUC rounds to 1."""
    # With α = ½ sinh u the integrand decays exponentially, so the midpoint rule is near exact.
    u = (torch.arange(48).to(moments[0]) + 0.5) / 3
    log_weights = (-u.cosh().log()).log_softmax(0)
    return -(_log_generating_power(moments, u.sinh() / 2) + log_weights).logsumexp(-1)


MERITS: dict[str, Merit] = {"kl1": kl1, "kl2": kl2, "j": j, "g0": g0, "auc": auc}
# What an optimiser climbs: the same maxima, and zero for identical classes.
OBJECTIVES: dict[str, Merit] = MERITS | {"auc": log_accuracy}


def _log_generating_power(moments: Moments, alphas: Tensor) -> Tensor:
    """ln |∫p₁^β·p₂^(1−β)|² at each β = ½ + iα, along a new last dimension."""
    log_det, form = moments.blend(0.5 + 1j * alphas)
    return moments.log_det_ratio()[..., None] / 2 - log_det - (0.25 + alphas**2) * form
