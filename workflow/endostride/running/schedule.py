"""Decides which jobs have to run. Nothing else does: Snakemake is told, and carries it out.

A finished job leaves a receipt, which lists what it was made from and the files that it wrote. A
job is due if it is forced, if its receipt does not hold, or if something that it is made from is
due. Any other job rests.

Snakemake sees the short jobs of the rules in `paths.BATCHED` only as batches. A batch runs its
members in one process, and then writes a marker file. A store is the file of one video's decoded
frames, and an index lists a data set's stores.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from endostride.jobs import paths
from endostride.jobs.records import TURN, BatchJob, DownloadJob, ExtractJob, Job, PretrainJob
from endostride.running.inspection import Inspector


class Schedule:
    """The planned jobs, and which of them are due. It looks at the disk once for each."""

    def __init__(
        self, jobs: Iterable[Job] = (), is_forced: Callable[[Job], bool] = lambda job: False
    ) -> None:
        self.inspector = Inspector()
        self.is_forced = is_forced
        self._producers: dict[Path, Job] = {}
        self._due: dict[Path, bool] = {}
        self._follows: dict[Path, bool] = {}
        self._members: dict[Path, list[Job]] = {}
        """The jobs of each batch, by its marker."""
        self.add(jobs)

    def add(self, jobs: Iterable[Job]) -> None:
        """Takes in more jobs. Of two that write the same file, the first counts."""
        for job in jobs:
            if job.marker and job.output not in self._producers:
                self._members.setdefault(job.marker, []).append(job)
                self._producers.pop(job.marker, None)
                self._due.pop(job.marker, None)
            for path in job.outputs:
                self._producers.setdefault(path, job)

    def producer(self, path: Path) -> Job | None:
        """Returns the job that writes a file. For a marker, that is its batch."""
        if path in self._members and path not in self._producers:
            self._producers[path] = self._batch(path)
        return self._producers.get(path)

    def _batch(self, marker: Path) -> BatchJob:
        """Returns the job that runs the members that are due. If none is, it stands for all."""
        members = self._members[marker]
        members = list(filter(self.is_due, members)) or members
        first = members[0]
        inputs = {
            name: tuple(dict.fromkeys(path for job in members for path in job.inputs[name]))
            for name in first.inputs
        }
        return BatchJob(
            rule=first.rule,
            name=first.batch or first.name,
            inputs=inputs,
            threads=max(job.threads for job in members),
            members=tuple(job.file for job in members),
        )

    def members(self, job: Job) -> list[Job]:
        """Returns the jobs that a batch runs. Any other job runs only itself."""
        if not isinstance(job, BatchJob):
            return [job]
        files = set(job.members)
        return [member for member in self._members[job.output] if member.file in files]

    def _makers(self, files: Iterable[Path]) -> list[Job]:
        """Returns the jobs that write these files. A file that no job writes is passed over."""
        return [self._producers[path] for path in files if path in self._producers]

    def is_due(self, job: Job) -> bool:
        """Tells whether the job has to run.

        Most inputs come back the same when they are made again, and so do not count here.
        """
        if job.output not in self._due:
            if isinstance(job, BatchJob):
                is_due = any(map(self.is_due, self._members[job.output]))
            else:
                is_due = (
                    self._follows_forced(job)
                    or self.may_change(job)
                    or not self.inspector.is_sound(job)
                )
            self._due[job.output] = is_due
        return self._due[job.output]

    def may_change(self, job: Job) -> bool:
        """Tells whether something that the job is made from has still to be made."""
        return any(map(self.is_due, self._makers(job.made_from)))

    def _follows_forced(self, job: Job) -> bool:
        """Tells whether the user has forced this job, or one that it depends on.

        That passes on down to the tables, but never into a download, an extraction or pre-training.
        """
        if job.output not in self._follows:
            follows = self.is_forced(job)
            if not follows and not isinstance(job, DownloadJob | ExtractJob | PretrainJob):
                inputs = set(job.all_inputs) - set(job.inputs.get(TURN, ()))
                follows = any(map(self._follows_forced, self._makers(inputs)))
            self._follows[job.output] = follows
        return self._follows[job.output]

    def targets(self, files: Iterable[Path]) -> list[Path]:
        """Returns what to ask Snakemake for, to get these files.

        A file of a batch is replaced by its marker. A finished batch may lack one, and is then left
        out, since Snakemake would run it just for that.
        """
        found: dict[Path, None] = {}
        for path in files:
            maker = self._producers.get(path)
            if not (maker and maker.marker):
                found[path] = None
            elif self.is_due(maker) or self._is_finished_batch(maker.marker):
                found[maker.marker] = None
        return list(found)

    def _is_finished_batch(self, marker: Path) -> bool:
        if marker not in self._due:
            self._due[marker] = any(map(self.is_due, self._members[marker]))
        return not self._due[marker] and marker.exists()

    def inputs(self, job: Job, name: str) -> list[Path]:
        """Returns the job's inputs of that name, as Snakemake is to see them.

        A job that rests has no edge from one that runs, which would make Snakemake run it too.
        """

        def counts(path: Path) -> bool:
            if maker := self._producers.get(path):
                return self.is_due(job) or not self.is_due(maker)
            return not path.is_relative_to(paths.RESULTS)  # There, a rule would claim it.

        return self.targets(filter(counts, job.inputs.get(name, ())))

    def missing_frames(self, job: Job) -> list[Path]:
        """Returns the stores that a job reads by way of an index, if they have to be made first.

        An edge from every store to every evaluation would make the graph grow with their product.
        """
        if not self.is_due(job):
            return []
        indices = self._makers(job.inputs.get("index", ()))
        stores = self._makers(path for index in indices for path in index.inputs["frames"])
        return self.targets(store.output for store in stores if self.is_due(store))

    def unawaited_outputs(self, jobs: Iterable[Job]) -> list[Path]:
        """Returns the outputs of the due jobs that no other due job waits for."""
        due = [job for job in jobs if self.is_due(job)]
        awaited = {path for job in due for path in job.all_inputs}
        ends = (job for job in due if awaited.isdisjoint(job.outputs))
        return [job.output for job in ends if not isinstance(job, DownloadJob)]
