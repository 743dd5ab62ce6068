"""MSN's augmentation, for a whole batch at once, with each image's own random numbers."""

import torch
from torch import Tensor, nn

from endostride.data.view_draws import Augmentation

_BLUR_RADIUS = 6
"""Three times the widest sigma."""


class ViewMaker(nn.Module):
    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(
        self, augmentation: Augmentation, mean: tuple[float, ...], std: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.augmentation = augmentation
        for name, values in (("mean", mean), ("std", std), ("luma", (0.2989, 0.587, 0.114))):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    @torch.no_grad()
    def forward(self, images: Tensor, draws: Tensor, size: int) -> Tensor:
        """`images` [B, 3, S, S] in 0..1, and `draws` [B, V, VIEW_FIELDS], to standardised views
        [V, B, 3, size, size]."""
        with torch.autocast(images.device.type, enabled=False):
            return torch.stack([self._view(images, draw, size) for draw in draws.unbind(1)])

    def _view(self, images: Tensor, draw: Tensor, size: int) -> Tensor:
        left, top, width, height, *colour, sigma = draw.unbind(1)
        view = _separable(
            images,
            *(_bilinear(*axis, images.shape[-1], size) for axis in ((top, height), (left, width))),
        )
        if self.augmentation.jitter:
            view = self._jitter(view, *(factor.view(-1, 1, 1, 1) for factor in colour))
        if self.augmentation.blur:
            spread = _gaussian(sigma, size)
            view = _separable(view, spread, spread)
        return view.sub_(self.mean).div_(self.std)

    def _grey(self, view: Tensor) -> Tensor:
        return (view * self.luma).sum(dim=1, keepdim=True)

    def _jitter(
        self, view: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor
    ) -> Tensor:
        view = view.mul_(brightness).clamp_(max=1)
        level = self._grey(view.mean(dim=(2, 3), keepdim=True))
        view = view.mul_(contrast).add_(level * (1 - contrast)).clamp_(0, 1)
        grey = self._grey(view).mul_(1 - saturation)
        return _rotate_hue(view.mul_(saturation).add_(grey).clamp_(0, 1), hue[:, 0])


def _separable(images: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Resampling as two matrix products, with each image's own matrices [B, out, in]."""
    wide = (images.flatten(1, 2) @ across.mT).unflatten(1, (3, -1))
    return down[:, None] @ wide


def _bilinear(start: Tensor, length: Tensor, side: int, size: int) -> Tensor:
    """[B, size, side]: resizes the stretch from `start` over `length`, both shares of the side."""
    steps = (torch.arange(size, device=start.device) + 0.5) / size
    centres = ((start[:, None] + length[:, None] * steps) * side - 0.5).clamp(0, side - 1)
    reach = (length.abs() * side / size).clamp(min=1).view(-1, 1, 1)  # Wider, against aliasing.
    distance = (centres[:, :, None] - torch.arange(side, device=start.device)).abs_()
    weights = (reach - distance).clamp_(min=0)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _gaussian(sigma: Tensor, size: int) -> Tensor:
    """[B, size, size]. A sigma of 0 leaves the image as it is."""
    places = torch.arange(size, device=sigma.device)
    distance = (places[:, None] - places).abs()
    # Weights too small to matter are set to 0, since denormal numbers are very slow on a CPU.
    exponent = -0.5 * (places / sigma.clamp(min=1e-3)[:, None]) ** 2
    profile = torch.where((places <= _BLUR_RADIUS) & (exponent > -20), exponent.exp(), 0)
    weights = profile[:, distance]
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _rotate_hue(view: Tensor, turns: Tensor) -> Tensor:
    """In HSV, without leaving RGB: the largest and smallest channel values stay."""
    red, green, blue = view.unbind(1)
    value = view.amax(dim=1)
    chroma = value - view.amin(dim=1)
    rise = torch.where(
        red == value,
        green - blue,
        torch.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    sixths = rise.div_(chroma + 1e-12).add_(6 * turns)
    channels = []
    for peak in (0, 2, 4):
        apart = (sixths - peak).div_(6)
        apart = apart.sub_(apart.round()).abs_().mul_(6).sub_(1).clamp_(0, 1)
        channels.append(torch.addcmul(value, chroma, apart, value=-1))
    return torch.stack(channels, dim=1)


def to_planes(images: Tensor) -> Tensor:
    """uint8 [B, S, S, 3] to float32 [B, 3, S, S] in 0..1."""
    return (
        images.permute(0, 3, 1, 2)
        .to(torch.float32, memory_format=torch.contiguous_format)
        .div_(255)
    )
