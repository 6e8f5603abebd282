"""Keeping only as much of a J-CQO as the validation images bear out.

J assumes Gaussian channel outputs. Where they are not, as with few photons, or where the moments
are estimates, the quadratic terms can do more harm than good.
"""

import copy

import torch

from observer_nets import roc
from observer_nets.observers import ChannelizedQuadraticObserver
from observer_nets.observers.channel_moments import DiagonalMoments
from observer_nets.training.context import Context

IMAGES = 4000
CLEAR = 1.0  # standard errors, by which more channels must beat the Hotelling template


@torch.no_grad()
def validated(full: ChannelizedQuadraticObserver, context: Context) -> ChannelizedQuadraticObserver:
    """All channels, the first few, or the Hotelling template alone: whichever validates best."""
    count, hotelling = full.shifts.shape[1], context.hotelling
    linear = ChannelizedQuadraticObserver(full.size, full.location_count, count).to(
        full.mean.device
    )
    linear.mean.copy_(hotelling.mean)
    for location, (template, snr) in enumerate(
        zip(hotelling.templates, hotelling.snr.clamp(min=1e-30), strict=True)
    ):
        moments = DiagonalMoments(torch.ones_like(snr)[None], snr[None])
        linear.set_channels(location, template.flatten()[None] / snr, moments)
    candidates = {"the Hotelling template": (linear, 1), "all channels": (full, count)}
    candidates |= {f"the first {n}": (full, n) for n in (1, 3, 8) if n < count}
    share = max(IMAGES, 20 * full.location_count) / context.validation.count
    areas = {
        name: roc.alroc(context.validation.rate(_first(*each), share))
        for name, each in candidates.items()
    }
    gaps = {
        name: roc.paired_difference(x, areas["the Hotelling template"]) for name, x in areas.items()
    }
    kept = max(gaps, key=lambda name: gaps[name].value - CLEAR * gaps[name].se)
    context.logger.note(f"jcqo: validation keeps {kept}")
    # The later channels become zero, so that the shape stays what the settings say.
    observer, used = candidates[kept]
    observer.channels[:, used:] = observer.shifts[:, used:] = 0
    observer.variance_ratios[:, used:] = 1
    observer.record = {"kept": kept}
    return observer


def _first(full: ChannelizedQuadraticObserver, count: int) -> ChannelizedQuadraticObserver:
    observer = copy.deepcopy(full)
    for name in ("channels", "shifts", "variance_ratios"):
        getattr(observer, name).data = getattr(full, name)[:, :count].contiguous()
    return observer
