"""Tasks whose test images are pinned in pinned_tasks.npz, as version 0.3.0 drew them."""

import data_gen

LEVEL = "background={kind: known, level: 3}"
PINNED = {
    **{name: (name, []) for name in ("bke", "clb", "ct", "lumpy", "speckle", "texture")},
    "blurred clb": ("clb", ["imaging={height: 2, width: 2.5}", "noise.kind=gaussian"]),
    "blurred speckle": ("speckle", ["imaging={height: 2, width: 1}", LEVEL]),
    "blurred texture": ("texture", ["imaging={height: 2, width: 1}", "signal.contrast=1.1"]),
    "poisson": ("lumpy", ["noise.kind=poisson"]),
}


def pinned_pixels(name):
    """Fifty pixels of twenty test images, which come from more than one block."""
    images = data_gen.load_task(*PINNED[name]).sample(460, seed=3).images[::23].flatten(1)
    return images[:, :: images.shape[1] // 50 + 2][:, :50].numpy()
