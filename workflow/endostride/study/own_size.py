"""Gives a ready-made encoder frames that are stored at its own size, so that none is enlarged.

A ready-made encoder is one that the study does not train, such as a public model. Each video is
decoded once for each size of frame, into a file called its store. A `DataPlan` is a data set's
stores at one size, and its index is the file that lists them.
"""

from dataclasses import replace

from endostride.jobs import paths
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.stores import frames_identity


def at_own_size(builder: PlanBuilder, encoder: PlannedEncoder, data: DataPlan) -> DataPlan:
    """Returns the same videos and labels as `data`, with frames large enough for `encoder`.

    That is `data` itself if its frames are large enough, if the user has set frames.size, or if
    the videos are gone and larger frames cannot be made.
    """
    config = builder.config
    if not encoder.size or encoder.size <= data.size or config.frames.size:
        return data
    if not encoder.is_ready_made:
        return data  # The study made it for these frames.
    if not _can_be_stored(builder, data, encoder.size):
        builder.without_sources.add(encoder.label)
        return data
    larger = builder.data(replace(data.request, size=encoder.size))
    if data.index.output.exists() and not larger.index.output.exists() and _was_scored(encoder):
        builder.names.notices.append(
            f"{encoder.label} takes {encoder.size} pixels, and was scored on frames that were "
            f"enlarged from {data.size}. The frames of {data.request.name} are extracted again at "
            f"{encoder.size} for it, and it is embedded, probed or fine-tuned again on those. "
            "Nothing is pre-trained again."
        )
    return larger


def _can_be_stored(builder: PlanBuilder, data: DataPlan, size: int) -> bool:
    """Tells whether every video can be stored at `size`. No archive is downloaded twice."""
    for stored in data.videos:
        if stored.row is not None:
            continue  # Still images are listed only while they are there.
        origin = builder.source(stored.dataset or data.request.name)
        identity = frames_identity(origin, size, stored.video, builder.names)
        if builder.names.has_store(identity):
            continue
        dataset = origin.dataset
        source = stored.video.own_source
        if not dataset.can_read(source):
            return False
        deletes = dataset.download_of(source) and getattr(dataset.options, "delete_archives", False)
        if deletes and stored.store.exists() and not source.exists():
            return False
    return True


def _was_scored(encoder: PlannedEncoder) -> bool:
    return any(paths.EVALUATIONS.glob(f"*/{encoder.name}"))
