"""Any classifier of torchvision as the CNN."""

from torch import Tensor, nn

from data_gen.axes import Size
from observer_nets.observers.network import Network


class TorchvisionNetwork(Network, kind="torchvision-network"):
    """A torchvision classifier with J + 1 outputs and no pretrained weights.

    Args:
        size: The shape of one image, which goes to all three colour channels.
        location_count: J.
        model: Its name in torchvision.

    Example:
        >>> TorchvisionNetwork((32, 32), 4, "resnet18")(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    depth = 1

    def __init__(self, size: Size, location_count: int, model: str) -> None:
        from torchvision.models import get_model  # it takes a second to import

        super().__init__(size, location_count, model=model)
        plain = {"aux_logits": False, "init_weights": True}  # or these two return several outputs
        options = plain if model in ("googlenet", "inception_v3") else {}
        self.classifier = get_model(model, weights=None, num_classes=location_count + 1, **options)
        for module in self.classifier.modules():  # some average over more steps than we take
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1

    def score(self, deviations: Tensor) -> Tensor:
        with self.convolution_precision():
            colours = (deviations / self.sd)[:, None].repeat_interleave(3, dim=1)
            logits = self.classifier(colours).to(deviations.dtype)
        return logits[:, 1:] - logits[:, :1]
