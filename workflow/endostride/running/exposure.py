"""Finds the earlier frame stores that still hold pixels that the study hides now.

A store is the file of one video's decoded frames. A video's `picture` is its crop, its masks and
its excluded times, which may hide a patient's name. Changing those makes a new store, and leaves
the old one on the disk. A plan is every job of one study, under the present settings.
"""

from collections.abc import Sequence
from pathlib import Path

from endostride.config.picture import Picture
from endostride.config.reading import TimesFrom
from endostride.datasets.fingerprints import sampled_part
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.jobs import paths
from endostride.jobs.records import ExtractJob
from endostride.running.plans import Plan
from endostride.upgrade.recordings import UNRECORDED_READING


def extraction_of(store: Path) -> ExtractJob | None:
    """Returns the job that made a store, if its file is still there."""
    try:
        return ExtractJob.read(paths.job_file("extract_frames", store.stem))
    except StudyError:
        return None


def times_from(video: Video) -> TimesFrom:
    """Returns where the video's excluded times count from."""
    return (video.reading or UNRECORDED_READING).times_from or "player"


class Exposure:
    """Compares the stores that the `plans` do not use with what they say of their videos."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        stored = [video for plan in plans for data in plan.data for video in data.videos]
        videos = [planned.video for planned in stored]
        self._by_samples = {sampled_part(video.fingerprint): video for video in videos}
        self._by_source = {video.own_source: video for video in videos}
        self._names = {video.name for video in videos}
        self._study_hides_pixels = any(video.picture for video in videos)
        files = (*paths.FRAMES.glob("*.arrow"), *paths.JOBS.glob("extract_frames/*.json"))
        unused = {file.stem for file in files} - {planned.store.stem for planned in stored}
        self._earlier = {store: extraction_of(store) for store in map(paths.store, sorted(unused))}

    def _present_form(self, video: Video) -> Video | None:
        """Returns the study's video that has the same content or the same file, if there is one."""
        same_content = self._by_samples.get(sampled_part(video.fingerprint))
        return same_content or self._by_source.get(video.own_source)

    def exposed(self) -> dict[Path, str]:
        """Returns the earlier stores of videos of which more is hidden now, each with its video.

        A store may have been deleted since.
        """
        found = {}
        for store, job in self._earlier.items():
            if not job:
                if self._study_hides_pixels:
                    found[store] = store.name
                continue
            for before in job.videos:
                now = self._present_form(before)
                if now and _hides_more(now, before):
                    found[store] = now.name
                    break
        return found

    def may_show_hidden_pixels(self, store: Path) -> bool:
        """Tells whether a store may show what is hidden now. In doubt, it is taken to."""
        job = self._earlier.get(store)
        return not job or any(map(self._may_be_hidden_now, job.videos))

    def _may_be_hidden_now(self, before: Video) -> bool:
        if now := self._present_form(before):
            return _hides_more(now, before)
        return self._study_hides_pixels or before.name in self._names

    @property
    def concerns_samples(self) -> bool:
        """Whether the sample pictures of an earlier encoder may show hidden pixels."""
        return self._study_hides_pixels or any(map(self.may_show_hidden_pixels, self._earlier))


def _hides_more(now: Video, before: Video) -> bool:
    """Tells whether `now` may hide pixels that a store of the video as it was `before` shows."""
    if now.fingerprint != before.fingerprint:
        return True  # The edit may have blanked something.
    present = now.picture or Picture()
    earlier = before.picture or Picture()
    has_same_clock = (now.fps, times_from(now)) == (before.fps, times_from(before))
    return (
        present.crop not in (None, earlier.crop)
        or not set(present.mask) <= set(earlier.mask)
        or not set(present.exclude) <= set(earlier.exclude if has_same_clock else ())
    )
