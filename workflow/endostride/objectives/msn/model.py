"""Masked Siamese Networks (Assran et al., 2022)."""

import copy
import math

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from endostride.config.architectures import whole_patches
from endostride.config.endossl import MsnSettings
from endostride.models.image_vit import ImageViT, initialise_like_msn
from endostride.training.augmentation import ViewMaker, to_planes

PROJECTION = 256
_SINKHORN_ROUNDS = 3
LOGGED = ("loss", "cross_entropy", "me_max", "prototypes_used")


def msn_loss(
    anchors: Tensor,
    targets: Tensor,
    prototypes: Tensor,
    temperature: float,
    target_temperature: float,
    sinkhorn: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """From `anchors` [M, B, D], `targets` [B, D] and `prototypes` [K, D]: the cross-entropy; the
    me-max term, log K minus the entropy of the mean prediction; and how many different
    prototypes are nearest to the B targets."""
    prototypes = functional.normalize(prototypes, dim=-1)
    log_p = (functional.normalize(anchors, dim=-1) @ prototypes.T / temperature).log_softmax(dim=-1)
    with torch.no_grad():
        cosines = functional.normalize(targets, dim=-1) @ prototypes.T
        wanted = (cosines / target_temperature).softmax(dim=-1)
        for _ in range(_SINKHORN_ROUNDS if sinkhorn else 0):
            wanted = wanted / wanted.sum(dim=0).clamp(min=torch.finfo(wanted.dtype).tiny)
            wanted = wanted / wanted.sum(dim=1, keepdim=True)
        used = torch.zeros_like(cosines[0]).scatter(0, cosines.argmax(dim=1), 1.0).sum()
    cross_entropy = -(wanted * log_p.mean(dim=0)).sum(dim=-1).mean()
    mean = log_p.exp().mean(dim=(0, 1))
    return cross_entropy, math.log(len(prototypes)) + torch.xlogy(mean, mean).sum(), used


def whole_batch(features: Tensor) -> Tensor:
    """[M, this process's B, D] to [M, the global B, D].

    Every process then computes the same head and loss, which makes BatchNorm, Sinkhorn and me-max
    global on any device. The gradient needs no second exchange: each process keeps its own
    slice, scaled up to undo the averaging of gradients that follows.
    """
    if not distributed.is_initialized():
        return features
    processes, plain = distributed.get_world_size(), features.detach().contiguous()
    parts = [torch.empty_like(plain) for _ in range(processes)]
    distributed.all_gather(parts, plain)
    parts[distributed.get_rank()] = plain + processes * (features - plain)
    return torch.cat(parts, dim=1)


class Branch(nn.Module):
    def __init__(self, trunk: ImageViT, head_width: int) -> None:
        super().__init__()
        self.trunk = trunk
        layers: list[nn.Module] = []
        for width in (trunk.architecture.encoder.width, head_width):
            # Both branches always use the batch's own statistics.
            norm = nn.BatchNorm1d(head_width, track_running_stats=False)
            layers += [nn.Linear(width, head_width), norm, nn.GELU()]
        self.head = nn.Sequential(*layers, nn.Linear(head_width, PROJECTION)).apply(
            initialise_like_msn
        )

    def forward(self, views: Tensor, kept: Tensor | None = None) -> Tensor:
        """[M, B, 3, S, S] to float32 [M, the global B, PROJECTION]."""
        features = whole_batch(self.trunk(views.flatten(0, 1), kept).unflatten(0, views.shape[:2]))
        return self.head(features.flatten(0, 1)).unflatten(0, features.shape[:2]).float()


class Msn(nn.Module):
    def __init__(self, trunk: ImageViT, settings: MsnSettings, views: ViewMaker) -> None:
        super().__init__()
        self.settings, self.views, self.size = settings, views, trunk.architecture.size
        self.focal_size = whole_patches(settings.focal_size, trunk.architecture.patch)
        self.anchor = Branch(trunk, settings.head_width)
        self.target = copy.deepcopy(self.anchor).requires_grad_(False)
        bound = PROJECTION**-0.5
        self.prototypes = nn.Parameter(
            torch.empty(settings.prototypes, PROJECTION).uniform_(-bound, bound)
        )

    def forward(self, images: Tensor, draws: Tensor, kept: Tensor) -> Tensor:
        """The numbers in LOGGED. `images` is uint8 [B, S, S, 3]; `draws` [B, 2 + focal views, *]
        describes the target, the global anchor and the focal ones; `kept` [B, K] are the global
        anchor's patches."""
        settings, planes = self.settings, to_planes(images)
        large = self.views(planes, draws[:, :2], self.size)
        with torch.no_grad():
            targets = self.target(large[:1])[0]
        anchors = self.anchor(large[1:], kept)
        if settings.focal_views:
            focal = self.anchor(self.views(planes, draws[:, 2:], self.focal_size))
            anchors = torch.cat([anchors, focal])
        with torch.autocast(images.device.type, enabled=False):
            temperatures = settings.temperature, settings.target_temperature
            entropy, me_max, used = msn_loss(
                anchors, targets, self.prototypes, *temperatures, settings.sinkhorn
            )
        return torch.stack([entropy + settings.me_max * me_max, entropy, me_max, used])
