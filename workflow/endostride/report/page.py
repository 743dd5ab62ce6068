"""results/report.html: one file that needs nothing else."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from endostride.data.images import resize
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.movies import write_movie
from endostride.report.provenance import provenance
from endostride.report.results import Results
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

SYNTHETIC = "These data are synthetic. Nothing here is a finding about patients."
_CONTACT_FRAMES, _CONTACT_SIDE = 10, 96
_MOST_IN_A_REPORT, _SHOWN_PER_SECOND = 300, 4
_TEMPLATES = Environment(
    loader=PackageLoader("endostride.report"), autoescape=True, undefined=StrictUndefined
)
_TEMPLATES.tests["number_text"] = lambda cell: not any(map(str.isalpha, str(cell)))


class Opening(NamedTuple):
    """The sentences that a study's report begins with."""

    answer: list[str]
    warnings: list[str]
    """Each says what to do about it."""
    details: list[str]


class Numbering:
    """Counts the tables and the figures of one page."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def __call__(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}."


def render(template: str, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(**content)


def render_page(studies: Sequence[Results], sections: Sequence[str]) -> str:
    config, unused = studies[0].config, set()
    if "msn" not in (*config.baselines, *(results.study.rule for results in studies)):
        unused.add("msn")
    if not any(results.study.splits_by_settings for results in studies):
        unused.add("split")
    if not config.report.pixels:  # Their paths and lists may name patients.
        unused |= {"datasets", "encoders"}
    settings = config.model_dump(mode="json", exclude=unused)
    return render(
        "page.html",
        title=studies[0].data_name(),
        sections=sections,
        provenance=provenance(),
        config=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
    )


def render_contact_sheets(task: Task) -> str:
    index = DatasetIndex.read(task.index)
    section = render("frames.html", index=index, sheets=contact_sheets(task, index, None))
    return render(
        "page.html", title=index.name, sections=[section], provenance=provenance(), config=None
    )


def picture(path: Path) -> str:
    return _data_url(path.read_bytes(), "image/png")


def movie(video: IndexedVideo, positions: np.ndarray) -> str:
    """These frames one after another, slowly enough to see each."""
    frames, content = FrameStore(video.store).decode([*positions, positions[-1]]), io.BytesIO()
    write_movie(content, ((n / _SHOWN_PER_SECOND, frame) for n, frame in enumerate(frames)))
    return _data_url(content.getvalue(), "video/mp4")


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def contact_sheets(
    task: Task, index: DatasetIndex, most: int | None = _MOST_IN_A_REPORT
) -> list[tuple[IndexedVideo, list[Any]]]:
    return [(video, _contact_sheet(task, index, video)) for video in index.videos[:most]]


def _contact_sheet(task: Task, index: DatasetIndex, video: IndexedVideo) -> list[tuple[str, str]]:
    store = FrameStore(video.store)
    labels = frame_labels(task, index, video) if task.labels.columns else np.empty((len(store), 0))
    positions, shown = np.unique(np.linspace(0, len(store) - 1, _CONTACT_FRAMES).astype(int)), []
    for position, frame in zip(positions, store.decode(positions), strict=True):
        words, label = [f"{store.times[position]:.1f} s"], labels[position]
        if task.labels.classes:
            words += [index.classes[int(each)] for each in label[~np.isnan(label)]]
        else:
            words += [task.labels.flags[each] for each in np.flatnonzero(label == 1)]
        if np.isnan(store.brightness[position]):
            words.append("excluded")
        jpeg = simplejpeg.encode_jpeg(resize(frame, _CONTACT_SIDE), 75)
        shown.append((_data_url(jpeg, "image/jpeg"), ", ".join(words)))
    return shown
