"""Tracks how far a run has come, and estimates how long the rest will take."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from endostride.running.roster import RosterEntry


class Pace:
    """The progress of one run's jobs. Times are seconds on any one clock."""

    def __init__(self, jobs: Iterable[RosterEntry]) -> None:
        self.open = {job.log: job for job in jobs}
        """The jobs that are waiting or running, by their logs."""
        self.total = len(self.open)
        self.running: dict[RosterEntry, float] = {}
        """The running jobs, each with the time of its start."""
        # The seconds that the finished jobs were guessed to take, and that they took, by rule.
        self._guessed: dict[str, float] = defaultdict(float)
        self._taken: dict[str, float] = defaultdict(float)
        self._first_start: float | None = None

    @property
    def done(self) -> int:
        """Returns the number of finished jobs."""
        return self.total - len(self.open)

    def start(self, job: RosterEntry, now: float) -> None:
        """Records that a job has started."""
        self.running[job] = now
        if not self._first_start:
            self._first_start = now

    def finish(self, job: RosterEntry, now: float) -> float:
        """Records that a job has finished, and returns how long it took."""
        took = now - self.running.pop(job, now)
        self.open.pop(job.log, None)
        self._guessed[job.rule] += job.seconds
        self._taken[job.rule] += took
        return took

    def seconds_left(self, now: float, told: Mapping[RosterEntry, float]) -> float:
        """Estimates the time until the last job ends.

        `told` is the time left of the running jobs that know it. Other jobs take their guess,
        scaled by how the guesses of their rule have turned out.
        """
        scales = self._scales(now, told)
        left_by_job = []
        for job in self.open.values():
            expected = job.seconds * scales.get(job.rule, 1)
            elapsed = now - self.running.get(job, now)
            left_by_job.append(told.get(job, max(expected - elapsed, 1)))
        longest = max(left_by_job, default=0.0)
        return max(sum(left_by_job) / self._jobs_at_once(now), longest)

    def _scales(self, now: float, told: Mapping[RosterEntry, float]) -> dict[str, float]:
        """Returns the ratio of the real to the guessed time, for each rule where it is known."""
        guessed = defaultdict(float, self._guessed)
        taken = defaultdict(float, self._taken)
        for job, left in told.items():
            guessed[job.rule] += job.seconds
            taken[job.rule] += now - self.running[job] + left
        return {rule: taken[rule] / seconds for rule, seconds in guessed.items() if seconds}

    def _jobs_at_once(self, now: float) -> float:
        """Returns how many jobs run in parallel: the average so far, or as now if that is more."""
        busy = sum(self._taken.values()) + sum(now - start for start in self.running.values())
        elapsed = max(now - (self._first_start or now), 1e-9)
        return max(1, busy / elapsed, len(self.running))
