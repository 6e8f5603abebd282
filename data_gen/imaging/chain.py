"""The chain of stages: blur, acquisition, noise, processing."""

from collections.abc import Iterator

from torch import Tensor, nn

from data_gen.covariance import Moments
from data_gen.imaging.noise import NoiseStage
from data_gen.imaging.stage import Stage
from data_gen.streams import Stream


class Chain(nn.ModuleList):
    """Objects are rendered through the blur in closed form, so the chain is applied after it."""

    @property
    def stages(self) -> list[Stage]:
        return list(self)[1:]  # type: ignore[return-value]

    @property
    def acquisition(self) -> Stage | None:
        return None if isinstance(self[1], NoiseStage) else self.stages[0]

    @property
    def processing(self) -> list[Stage]:
        return self.stages[1 + bool(self.acquisition) :]

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        for stage, own in zip(self.stages, self._streams(stream), strict=True):
            images = stage(images, own)
        return images

    def noiseless(self, images: Tensor, processed: bool = True) -> Tensor:
        """The images without the noise; unless `processed`, the data to which it is added."""
        for stage in filter(None, [self.acquisition, *self.processing * processed]):
            images = stage(images, Stream("noiseless", device=images.device))
        return images

    def moments(self, moments: Moments, exact: bool = True) -> Moments | None:
        """The final images' moments from the blurred objects', if every stage knows its own.
        Unless they must be `exact`, a stage that is nearly linear is taken to be linear."""
        for stage in self.stages:
            passed = stage.moments(*moments)
            if not passed and stage.nearly_linear and not exact:
                passed = stage.linearised(*moments)
            if not passed:
                return None
            moments = passed
        return moments

    def _streams(self, stream: Stream) -> Iterator[Stream]:
        yield from [stream.child("acquisition")] * bool(self.acquisition)
        yield stream.child("noise")
        yield from (stream.child("processing", n + 1) for n in range(len(self.processing)))
