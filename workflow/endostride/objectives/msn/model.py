"""Masked Siamese Networks (Assran et al., 2022).

A view is one augmented crop of an image. The target branch sees a large view whole. The anchor
branch sees another large view with patches dropped, and small focal views, and learns to assign
them to the same prototypes. In shapes, M counts views, B images and D features.
"""

import copy
import math

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from endostride.config.endossl import MsnSettings
from endostride.models.image_vit import ImageViT, initialise_like_msn
from endostride.training.augmentation import ViewMaker, to_planes

PROJECTION = 256
"""The width of the head's output, and of the prototypes."""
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
    """Returns the cross-entropy, the me-max term and the number of prototypes in use.

    `anchors` is [M, B, D], `targets` [B, D] and `prototypes` [K, D]. The me-max term is log K
    minus the entropy of the mean prediction. A prototype is in use if it is the nearest to one of
    the targets.
    """
    prototypes = functional.normalize(prototypes, dim=-1)
    anchor_cosines = functional.normalize(anchors, dim=-1) @ prototypes.T
    log_p = (anchor_cosines / temperature).log_softmax(dim=-1)
    with torch.no_grad():
        target_cosines = functional.normalize(targets, dim=-1) @ prototypes.T
        target_p = (target_cosines / target_temperature).softmax(dim=-1)
        if sinkhorn:
            target_p = _sinkhorn(target_p)
        nearest = target_cosines.argmax(dim=1)
        used = torch.zeros_like(target_cosines[0]).scatter(0, nearest, 1.0).sum()
    cross_entropy = -(target_p * log_p.mean(dim=0)).sum(dim=-1).mean()
    mean_p = log_p.exp().mean(dim=(0, 1))
    me_max = math.log(len(prototypes)) + torch.xlogy(mean_p, mean_p).sum()
    return cross_entropy, me_max, used


def _sinkhorn(probabilities: Tensor) -> Tensor:
    """Rescales `probabilities` [B, K] so that the batch uses the prototypes more evenly."""
    tiny = torch.finfo(probabilities.dtype).tiny
    for _ in range(_SINKHORN_ROUNDS):
        probabilities = probabilities / probabilities.sum(dim=0).clamp(min=tiny)
        probabilities = probabilities / probabilities.sum(dim=1, keepdim=True)
    return probabilities


def whole_batch(features: Tensor) -> Tensor:
    """Gathers all processes' features, from [M, this process's B, D] to [M, the global B, D].

    Every process then computes the same head and loss, which makes BatchNorm, Sinkhorn and me-max
    global on any device. The gradient needs no second exchange: each process keeps its own
    slice, scaled up to undo the averaging of gradients that follows.
    """
    if not distributed.is_initialized():
        return features
    processes = distributed.get_world_size()
    detached = features.detach().contiguous()
    parts = [torch.empty_like(detached) for _ in range(processes)]
    distributed.all_gather(parts, detached)
    parts[distributed.get_rank()] = detached + processes * (features - detached)
    return torch.cat(parts, dim=1)


class Branch(nn.Module):
    """A vision transformer, the trunk, followed by a projection head of three linear layers."""

    def __init__(self, trunk: ImageViT, head_width: int) -> None:
        super().__init__()
        self.trunk = trunk
        layers: list[nn.Module] = []
        for width in (trunk.architecture.encoder.width, head_width):
            # Both branches always use the batch's own statistics.
            norm = nn.BatchNorm1d(head_width, track_running_stats=False)
            layers += [nn.Linear(width, head_width), norm, nn.GELU()]
        self.head = nn.Sequential(*layers, nn.Linear(head_width, PROJECTION))
        self.head.apply(initialise_like_msn)

    def forward(self, views: Tensor, kept: Tensor | None = None) -> Tensor:
        """Returns the float32 projections [M, the global B, PROJECTION] of views [M, B, 3, S, S].

        With `kept` [M * B, patches], the trunk sees only the patches with these indices.
        """
        features = self.trunk(views.flatten(0, 1), kept).unflatten(0, views.shape[:2])
        features = whole_batch(features)
        projections = self.head(features.flatten(0, 1))
        return projections.unflatten(0, features.shape[:2]).float()


class Msn(nn.Module):
    """The anchor branch, the target branch that is its moving average, and the prototypes."""

    def __init__(self, trunk: ImageViT, settings: MsnSettings, views: ViewMaker) -> None:
        super().__init__()
        self.settings = settings
        self.views = views
        self.size = trunk.architecture.size
        self.focal_size = settings.focal_side(self.size, trunk.architecture.patch)
        self.anchor = Branch(trunk, settings.head_width)
        self.target = copy.deepcopy(self.anchor).requires_grad_(False)
        bound = PROJECTION**-0.5
        self.prototypes = nn.Parameter(
            torch.empty(settings.prototypes, PROJECTION).uniform_(-bound, bound)
        )

    def forward(self, images: Tensor, draws: Tensor, kept: Tensor) -> Tensor:
        """Returns the numbers in LOGGED for uint8 `images` [B, S, S, 3].

        `draws` [B, 2 + focal views, len(VIEW_FIELDS)] holds the random numbers of the target's
        view, the anchor's large view and the focal views. `kept` [B, patches] holds the indices of
        the patches that the anchor sees of its large view.
        """
        settings = self.settings
        planes = to_planes(images)
        large_draws = draws[:, :2]
        target_view, anchor_view = self.views(planes, large_draws, self.size).split(1)
        with torch.no_grad():
            targets = self.target(target_view)[0]
        anchors = self.anchor(anchor_view, kept)
        if settings.focal_views:
            focal_draws = draws[:, 2:]
            focal = self.anchor(self.views(planes, focal_draws, self.focal_size))
            anchors = torch.cat([anchors, focal])
        with torch.autocast(images.device.type, enabled=False):
            cross_entropy, me_max, used = msn_loss(
                anchors,
                targets,
                self.prototypes,
                settings.temperature,
                settings.target_temperature,
                settings.sinkhorn,
            )
        loss = cross_entropy + settings.me_max * me_max
        return torch.stack([loss, cross_entropy, me_max, used])
