"""Decides which jobs have to run. Nothing else does: Snakemake is told, and carries it out."""

from collections.abc import Callable, Iterable
from pathlib import Path

from endostride.jobs import paths
from endostride.jobs.inspection import Inspector
from endostride.jobs.records import DownloadJob, ExtractJob, Job, PretrainJob


class Schedule:
    def __init__(
        self, jobs: Iterable[Job] = (), is_forced: Callable[[Job], bool] = lambda job: False
    ) -> None:
        self.inspector, self.is_forced = Inspector(), is_forced
        self._producers: dict[Path, Job] = {}
        self._due: dict[Path, bool] = {}
        self._follows: dict[Path, bool] = {}
        self._batches: dict[tuple[str, str], list[Job]] = {}
        self._fellows: dict[tuple[str, str, bool], list[Job]] = {}
        self.add(jobs)

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.batch and job.output not in self._producers:
                self._batches.setdefault((job.rule, job.batch), []).append(job)
                self._fellows.clear()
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

    def _fellows_of(self, job: Job) -> list[Job]:
        """The jobs of its batch that are due if it is, and rest if it does."""
        job = self._producers.get(job.output, job)
        if not job.batch or (job.rule, job.batch) not in self._batches:
            return [job]
        if (key := (job.rule, job.batch, self.is_due(job))) not in self._fellows:
            self._fellows[key] = [j for j in self._batches[key[:2]] if self.is_due(j) == key[2]]
        return self._fellows[key]

    def stand_ins(self, files: Iterable[Path]) -> list[Path]:
        """Snakemake sees a batch as one job, that of its last member, which runs the others."""

        def stand_in(path: Path) -> Path:
            maker = self.producer(path)
            return self._fellows_of(maker)[-1].output if maker and maker.batch else path

        return list(dict.fromkeys(map(stand_in, files)))

    def members(self, job: Job) -> list[Job]:
        """The jobs that `job` stands for, with itself last."""
        fellows = self._fellows_of(job)
        return fellows if fellows[-1].output == job.output else [job]

    def inputs(self, job: Job, name: str) -> list[Path]:
        """A job that rests has no edge from one that runs, which would make Snakemake run it."""

        def counts(path: Path) -> bool:
            if maker := self.producer(path):
                return self.is_due(job) or not self.is_due(maker)
            return not path.is_relative_to(paths.RESULTS)  # There, a rule would claim it.

        files = (path for each in self.members(job) for path in each.inputs.get(name, ()))
        return self.stand_ins(filter(counts, dict.fromkeys(files)))

    def missing_frames(self, job: Job) -> list[Path]:
        """The stores that a job reads by way of an index, if they have to be made first.

        An edge from every store to every evaluation would make the graph grow with their product.
        """
        named = (path for each in self.members(job) for path in each.inputs.get("index", ()))
        indices = self._makers(dict.fromkeys(named)) if self.is_due(job) else ()
        stores = self._makers(path for index in indices for path in index.inputs["frames"])
        return self.stand_ins(store.output for store in stores if self.is_due(store))

    def as_told(self, job: Job) -> Job:
        """`job` with the rest of its batch, and with what they all wait for."""
        *others, _ = self.members(job)
        if not others:
            return job
        inputs = {name: tuple(self.inputs(job, name)) for name in job.inputs}
        return job.model_copy(
            update={"companions": tuple(j.file for j in others), "inputs": inputs}
        )

    def loose_ends(self, jobs: Iterable[Job]) -> list[Path]:
        """The outputs of due jobs that no other due job waits for."""
        due = [job for job in jobs if self.is_due(job)]
        awaited = {path for job in due for path in job.all_inputs}
        return self.stand_ins(
            job.output
            for job in due
            if awaited.isdisjoint(job.outputs) and not isinstance(job, DownloadJob)
        )
