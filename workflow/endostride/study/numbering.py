"""Settles which images the labels mean, in folders whose names do not count from 0.

Such a folder holds a video as image files, say 10.png, 20.png and 30.png. Frame 10 in the labels
may then mean the file 10.png ("file_name") or the eleventh image ("position"). `Runs` are the
numbers in a folder's names, kept as ranges. A `Fit` tells how well the labels fit either meaning.
"""

from contextlib import suppress

from endostride.data.traits import Runs, numbers_of
from endostride.datasets.frame_numbers import Fit, fit_of, likely_numbering, surely_by_position
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Video
from endostride.jobs.identity import digest
from endostride.jobs.names import Names
from endostride.study.source import Source
from endostride.study.stores import traits_of


class Numbering:
    """Decides for each folder whether its labels count its images, or give their names' numbers."""

    def __init__(self, source: Source, names: Names) -> None:
        self.file_numbers: dict[str, Runs] = {}
        """The numbers in the file names, for each video whose labels go by them."""
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self._source = source
        self._runs: dict[str, Runs] = {}
        for video in source.videos:
            self._look_at(video, names)
        fits = self._fits(names)
        stated = {
            video.name: video.reading.frame_numbers for video in source.videos if video.reading
        }
        self.undecided = [name for name in self._runs if not (stated[name] or name in fits)]
        """The folders for which neither the settings nor any frame numbers in the labels tell."""
        self._follow_names({name: fit for name, fit in fits.items() if stated[name] == "file_name"})
        self._infer({name: fit for name, fit in fits.items() if not stated[name]})

    def for_writing(self, video: Video) -> Runs:
        """Returns the numbers in the images' names, if a new label sheet has to go by them."""
        if video.reading and video.reading.frame_numbers == "file_name":
            return self._runs.get(video.name, ())
        return self.file_numbers.get(video.name, ())

    def _look_at(self, video: Video, names: Names) -> None:
        """Notes the numbers in a folder's names, unless they are simply 0, 1, 2."""
        traits = traits_of(video, names)
        if not (video.reading and traits and traits.images):
            return
        if traits.file_numbers not in ((), ((0, traits.images, 1),)):
            self._runs[video.name] = traits.file_numbers
        if video.reading.frame_numbers == "file_name" and not traits.file_numbers:
            self.problems.append(
                f"frame_numbers is file_name, but the names in {video.source} hold no number that "
                "counts up. Write position for this video, in the sheet's column frame_numbers."
            )

    def _fits(self, names: Names) -> dict[str, Fit]:
        """Returns how well the labels of each such folder fit either way of counting."""
        source = self._source

        def read() -> dict[str, dict]:
            found = {}
            for video in source.videos:
                if video.name not in self._runs:
                    continue
                frames = source.dataset.labelled_frames(video)
                if frames:
                    found[video.name] = dict(fit_of(frames, numbers_of(self._runs[video.name])))
            return found

        if self._runs:
            state = digest("labels", state=source.state, runs=self._runs)
            with suppress(StudyError):  # The check of the labels tells what is wrong with them.
                fits = names.reading(f"{source.name}/frame numbers", state, read)
                return {name: Fit(**fit) for name, fit in fits.items()}
        return {}

    def _follow_names(self, fits: dict[str, Fit]) -> None:
        """Takes these folders' labels to give the numbers in the names."""
        self.file_numbers |= {name: self._runs[name] for name in fits}
        if unmet := [name for name, fit in fits.items() if fit.without_file == fit.labelled]:
            self.problems.append(
                f"No frame in the labels of {listed(unmet)} is the number of an image. Correct "
                "them, or write frame_numbers: position if they count the images from 0."
            )
        elif partly := [name for name, fit in fits.items() if fit.without_file]:
            count = sum(fit.without_file for fit in fits.values())
            self.warnings.append(
                f"{count:,} frames in the labels of {listed(partly)} are the number of no image, "
                "and are left out."
            )

    def _infer(self, fits: dict[str, Fit]) -> None:
        """Decides for the folders whose numbering the user has not stated."""
        if not fits:
            return
        first = ", ".join(map(str, numbers_of(self._runs[next(iter(fits))])[:3]))
        opening = f"The images of {listed(list(fits))} are not numbered 0, 1, 2 (but {first}, ...)"
        choice = (
            f"In datasets.{self._source.name}, write frame_numbers: file_name if the labels give "
            "the numbers in the names, or frame_numbers: position if they count the images from 0."
        )
        numbering = likely_numbering(fits.values())
        if numbering is None:
            self.problems.append(
                f"{opening}. Some frames in their labels are the number of no image, and some are "
                f"past the end if the images are counted from 0. Correct them, or choose. {choice}"
            )
        elif numbering == "file_name":
            self._follow_names(fits)
            self.warnings.append(
                f"{opening}. Their labels fit these numbers, and are taken to mean them. {choice}"
            )
        elif not surely_by_position(fits.values()):
            self.warnings.append(
                f"{opening}. Their labels are taken to count the images from 0. {choice}"
            )
