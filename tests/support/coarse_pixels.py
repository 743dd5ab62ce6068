"""An encoder whose features are pixels, but few enough for a Gaussian to be fitted quickly."""

from torch import nn


class CoarsePixels(nn.Module):
    def forward(self, clips):
        return clips[..., ::2, ::2].flatten(1)
