"""MSN's augmentation, for a whole batch at once, with each image's own random numbers.

A view is one augmented crop of an image. Its random numbers, its draw, are made on the host by
`data.view_draws`, so nothing here is random.
"""

import torch
from torch import Tensor, nn

from endostride.data.view_draws import Augmentation

_BLUR_RADIUS = 6
"""In pixels. It is three times the widest sigma."""
_LEAST_SIGMA = 1e-3
_LEAST_EXPONENT = -20
_LUMA = (0.2989, 0.587, 0.114)
"""The shares of red, green and blue in a pixel's grey level."""
_HUES_OF_PRIMARIES = (0, 2, 4)
"""Those of red, green and blue, in sixths of a turn."""


class ViewMaker(nn.Module):
    """Makes views of images: it crops, jitters the colours, blurs and standardises."""

    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(
        self, augmentation: Augmentation, mean: tuple[float, ...], std: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.augmentation = augmentation
        for name, values in (("mean", mean), ("std", std), ("luma", _LUMA)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    @torch.no_grad()
    def forward(self, images: Tensor, draws: Tensor, size: int) -> Tensor:
        """Returns V standardised views [V, B, 3, size, size] of `images` [B, 3, S, S] in 0..1.

        `draws` is [B, V, len(VIEW_FIELDS)].
        """
        with torch.autocast(images.device.type, enabled=False):
            return torch.stack([self._view(images, draw, size) for draw in draws.unbind(1)])

    def _view(self, images: Tensor, draw: Tensor, size: int) -> Tensor:
        """Returns one view [B, 3, size, size] of every image."""
        left, top, width, height, *colour, sigma = draw.unbind(1)
        side = images.shape[-1]
        down = _bilinear(top, height, side, size)
        across = _bilinear(left, width, side, size)
        view = _separable(images, down, across)
        if self.augmentation.jitter:
            view = self._jitter(view, *(factor.view(-1, 1, 1, 1) for factor in colour))
        if self.augmentation.blur:
            blur = _gaussian(sigma, size)
            view = _separable(view, blur, blur)
        return view.sub_(self.mean).div_(self.std)

    def _grey(self, view: Tensor) -> Tensor:
        return (view * self.luma).sum(dim=1, keepdim=True)

    def _jitter(
        self, view: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor
    ) -> Tensor:
        """Returns `view` with changed colours, and overwrites it. Each amount is [B, 1, 1, 1]."""
        view = view.mul_(brightness).clamp_(max=1)
        level = self._grey(view.mean(dim=(2, 3), keepdim=True))
        view = view.mul_(contrast).add_(level * (1 - contrast)).clamp_(0, 1)
        grey = self._grey(view).mul_(1 - saturation)
        return _rotate_hue(view.mul_(saturation).add_(grey).clamp_(0, 1), hue[:, 0])


def _separable(images: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Resamples images by two matrix products, with each image's own matrices [B, out, in]."""
    wide = (images.flatten(1, 2) @ across.mT).unflatten(1, (3, -1))
    return down[:, None] @ wide


def _bilinear(start: Tensor, length: Tensor, side: int, size: int) -> Tensor:
    """Returns the matrices [B, size, side] that crop one axis and resize it to `size`.

    The crop runs from `start` over `length`, both shares of the side. A negative length flips.
    """
    steps = (torch.arange(size, device=start.device) + 0.5) / size
    centres = ((start[:, None] + length[:, None] * steps) * side - 0.5).clamp(0, side - 1)
    reach = (length.abs() * side / size).clamp(min=1).view(-1, 1, 1)  # Wider, against aliasing.
    distance = (centres[:, :, None] - torch.arange(side, device=start.device)).abs_()
    weights = (reach - distance).clamp_(min=0)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _gaussian(sigma: Tensor, size: int) -> Tensor:
    """Returns the matrices [B, size, size] that blur one axis. A sigma of 0 changes nothing."""
    places = torch.arange(size, device=sigma.device)
    distance = (places[:, None] - places).abs()
    # Weights too small to matter are set to 0, since denormal numbers are very slow on a CPU.
    exponent = -0.5 * (places / sigma.clamp(min=_LEAST_SIGMA)[:, None]) ** 2
    matters = (places <= _BLUR_RADIUS) & (exponent > _LEAST_EXPONENT)
    profile = torch.where(matters, exponent.exp(), 0)
    weights = profile[:, distance]
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _rotate_hue(view: Tensor, turns: Tensor) -> Tensor:
    """Returns `view` [B, 3, H, W] with its hue rotated by `turns` [B, 1, 1] of the full circle.

    This is HSV's rotation without leaving RGB: a pixel's largest and smallest values stay.
    """
    red, green, blue = view.unbind(1)
    value = view.amax(dim=1)
    chroma = value - view.amin(dim=1)
    hue_times_chroma = torch.where(
        red == value,
        green - blue,
        torch.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    hue = hue_times_chroma.div_(chroma + 1e-12).add_(6 * turns)  # In sixths of a turn.
    channels = []
    for primary in _HUES_OF_PRIMARIES:
        turns_apart = (hue - primary).div_(6)
        sixths_apart = turns_apart.sub_(turns_apart.round()).abs_().mul_(6)
        # A channel is full within one sixth of its own hue, and lowest from two sixths on.
        drop = sixths_apart.sub_(1).clamp_(0, 1)
        channels.append(torch.addcmul(value, chroma, drop, value=-1))
    return torch.stack(channels, dim=1)


def to_planes(images: Tensor) -> Tensor:
    """Returns uint8 images [B, S, S, 3] as float32 [B, 3, S, S] in 0..1."""
    return (
        images.permute(0, 3, 1, 2)
        .to(torch.float32, memory_format=torch.contiguous_format)
        .div_(255)
    )
