"""Training that the first release began goes on with the batches that it would have had."""

import numpy as np
import pytest
import torch

from endostride.config.architectures import video_architecture
from endostride.data.sampling import ClipSampler
from endostride.objectives.videomae.recipe import MaskedClips
from endostride.training.loading import batches_on
from support.studies import videomae_settings
from support.videos import footage, store_of

pytestmark = pytest.mark.slow
RELEASED_BATCHES = """
import json, pathlib, sys
import numpy as np
from endostride.config.architectures import video_architecture
from endostride.config.load import load_config
from endostride.data.sampling import ClipSampler
from endostride.formats.frames import FrameStore
from endostride.methods.videomae_recipe import MaskedClips

clips, pretrain = json.loads(sys.argv[1])
sampler = ClipSampler([FrameStore(pathlib.Path("store.arrow"))], **clips)
shape = video_architecture("small", clips["frames"], clips["size"])
batches = MaskedClips(sampler, shape, load_config({"pretrain": pretrain}).pretrain)
for step in range(6):
    np.savez(f"{step}.npz", **batches(step, range(2, 8)))
"""


@pytest.mark.parametrize(
    ("stored", "clips", "pretrain"),
    [
        (224, {"frames": 16, "size": 224}, {}),
        (224, {"frames": 6, "size": 160, "repeats": 4}, {"decoder_mask_ratio": 0.25}),
        (50, {"frames": 4, "size": 64}, {"decoder_mask_ratio": 0, "mask_ratio": 0.5}),
    ],
)
def test_training_gets_the_releases_batches_bit_for_bit(
    first_release, here, stored, clips, pretrain
):
    store = store_of(here / "store.arrow", footage(0, 40, stored))
    clips = clips | {"stride": 2, "seed": 3}
    pretrain = pretrain | {"model": "small", "batch_size": 12}
    first_release.script(here, RELEASED_BATCHES, [clips, pretrain])
    shape = video_architecture("small", clips["frames"], clips["size"])
    batches = MaskedClips(ClipSampler([store], **clips), shape, videomae_settings(**pretrain))
    fed = batches_on(torch.device("cpu"), batches, range(6), range(2, 8), workers=2)
    for step in range(6):
        released = {name: torch.from_numpy(each) for name, each in np.load(f"{step}.npz").items()}
        torch.testing.assert_close(next(fed), released, rtol=0, atol=0)
