"""Decides which jobs have to run. Nothing else does: Snakemake is told, and carries it out."""

from collections.abc import Callable, Iterable
from pathlib import Path

from endostride.plan import paths
from endostride.plan.inspection import Inspector
from endostride.plan.jobs import DownloadJob, ExtractJob, Job, PretrainJob


class Schedule:
    def __init__(
        self, jobs: Iterable[Job] = (), is_forced: Callable[[Job], bool] = lambda job: False
    ) -> None:
        self.inspector, self.is_forced = Inspector(), is_forced
        self._producers: dict[Path, Job] = {}
        self._due: dict[Path, bool] = {}
        self._follows: dict[Path, bool] = {}
        self.add(jobs)

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            for path in job.outputs:
                self._producers.setdefault(path, job)

    def producer(self, path: Path) -> Job | None:
        return self._producers.get(path)

    def _makers(self, files: Iterable[Path]) -> list[Job]:
        return [self._producers[path] for path in files if path in self._producers]

    def is_due(self, job: Job) -> bool:
        """Most inputs come back the same when they are made again, and so do not count here."""
        if job.output not in self._due:
            self._due[job.output] = (
                self._follows_forced(job)
                or self.may_change(job)
                or not self.inspector.is_sound(job)
            )
        return self._due[job.output]

    def may_change(self, job: Job) -> bool:
        """Whether something that it is made from has still to be made."""
        return any(map(self.is_due, self._makers(job.made_from)))

    def _follows_forced(self, job: Job) -> bool:
        """Forcing a rule works through to the table, but never into a store or an encoder."""
        if job.output not in self._follows:
            self._follows[job.output] = self.is_forced(job) or (
                not isinstance(job, DownloadJob | ExtractJob | PretrainJob)
                and any(map(self._follows_forced, self._makers(job.all_inputs)))
            )
        return self._follows[job.output]

    def inputs(self, job: Job, name: str) -> list[Path]:
        """A job that rests has no edge from one that runs, which would make Snakemake run it."""

        def counts(path: Path) -> bool:
            if maker := self.producer(path):
                return self.is_due(job) or not self.is_due(maker)
            return not path.is_relative_to(paths.RESULTS)  # There, a rule would claim it.

        return list(filter(counts, job.inputs.get(name, ())))

    def missing_frames(self, job: Job) -> list[Path]:
        """The stores that a job reads by way of an index, if they have to be made first.

        An edge from every store to every evaluation would make the graph grow with their product.
        """
        indices = self._makers(job.inputs.get("index", ())) if self.is_due(job) else ()
        stores = self._makers(path for index in indices for path in index.inputs["frames"])
        return [store.output for store in stores if self.is_due(store)]

    def loose_ends(self, jobs: Iterable[Job]) -> list[Path]:
        """The outputs of due jobs that no other due job waits for."""
        due = [job for job in jobs if self.is_due(job)]
        awaited = {path for job in due for path in job.all_inputs}
        return [
            job.output
            for job in due
            if awaited.isdisjoint(job.outputs) and not isinstance(job, DownloadJob)
        ]
