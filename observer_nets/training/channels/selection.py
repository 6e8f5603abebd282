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
from observer_nets.training.validation import ValidationSet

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
    candidates = {"the Hotelling template": linear, "all channels": full}
    candidates |= {f"the first {n}": _first(full, n) for n in (1, 3, 8) if n < count}
    images = min(max(IMAGES, 20 * full.location_count), context.settings.cnn.validation_images)
    validation = ValidationSet(context.task, images, context.seed)
    areas = {name: roc.alroc(validation.rate(each)) for name, each in candidates.items()}
    gaps = {
        name: roc.paired_difference(x, areas["the Hotelling template"]) for name, x in areas.items()
    }
    kept = max(gaps, key=lambda name: gaps[name].value - CLEAR * gaps[name].se)
    context.logger.note(f"jcqo: validation keeps {kept}")
    candidates[kept].record = {"kept": kept}
    return candidates[kept]


def _first(full: ChannelizedQuadraticObserver, count: int) -> ChannelizedQuadraticObserver:
    """With the later channels zero, so that the shape stays what the settings say."""
    observer = copy.deepcopy(full)
    observer.channels[:, count:] = observer.shifts[:, count:] = 0
    observer.variance_ratios[:, count:] = 1
    return observer
