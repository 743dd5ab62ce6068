"""Arranges a study's jobs so that none repeats what another computes.

A store is the file of one video's decoded frames, and an index lists a data set's stores. A batch
is several jobs that share a process.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import compress
from pathlib import Path

from endostride.jobs.records import TURN, ExtractJob, FitJob, Job
from endostride.study.data import DataPlan


def decoding_once(jobs: Sequence[Job]) -> list[Job]:
    """Returns the jobs, with those that store one video at several sizes in the same batch."""
    firsts: dict[Hashable, Job] = {}
    arranged = []
    for job in jobs:
        first = firsts.setdefault(job.decoding, job) if isinstance(job, ExtractJob) else job
        batch = first.batch or first.name
        arranged.append(job if first is job else job.model_copy(update={"batch": batch}))
    return arranged


def taking_turns(jobs: Sequence[Job], data: Sequence[DataPlan]) -> list[Job]:
    """Returns the jobs, each with the earlier ones whose work it can use as its input `turn`.

    Those are the jobs that run one frozen encoder on the same videos. Its linear probes of outlines
    and boxes come first, since a pass for its grid of tokens gives the embedding too.
    """
    stores = {part.index.output: set(part.stores.values()) for part in data}
    on_grids = [job for job in jobs if isinstance(job, FitJob) and job.reads_grids]
    queues: dict[Path, list[Job]] = {}
    for job in (*on_grids, *(job for job in jobs if job.rule == "embed")):
        queues.setdefault(job.inputs["encoder"][0], []).append(job)
    changed = {
        job.output: _in_turn(queue, place, stores)
        for queue in queues.values()
        for place, job in enumerate(queue)
    }
    return [changed.get(job.output, job) for job in jobs]


def _in_turn(queue: Sequence[Job], place: int, stores: Mapping[Path, set[Path]]) -> Job:
    """Returns the job at that `place`. `stores` are those of each index."""

    def stores_of(job: Job) -> set[Path]:
        return stores[job.inputs["index"][0]]

    job = queue[place]
    shares = [not stores_of(other).isdisjoint(stores_of(job)) for other in queue]
    earlier = tuple(other.output for other in compress(queue[:place], shares))
    changes: dict[str, object] = {"inputs": job.inputs | {TURN: earlier}}
    if isinstance(job, FitJob):
        rules = Counter(other.rule for other in compress(queue, shares))
        changes["shares_grids"] = rules[job.rule] > 1 or len(job.parts) > 1
        changes["shares_embeddings"] = "embed" in rules
    return job.model_copy(update=changes)
