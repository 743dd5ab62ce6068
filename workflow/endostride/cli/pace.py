"""How far a run has come, and how long the rest will take."""

from collections import Counter
from collections.abc import Iterable, Mapping

from endostride.running.roster import Listed


class Pace:
    """Times are seconds on any one clock."""

    def __init__(self, jobs: Iterable[Listed]) -> None:
        self.open = {job.log: job for job in jobs}
        """Waiting or running."""
        self.total = len(self.open)
        self.running: dict[Listed, float] = {}
        """Each with the time of its start."""
        self._guessed, self._taken = Counter[str](), Counter[str]()
        self._first: float | None = None

    @property
    def done(self) -> int:
        return self.total - len(self.open)

    def start(self, job: Listed, now: float) -> None:
        self.running[job], self._first = now, self._first or now

    def finish(self, job: Listed, now: float) -> float:
        """Returns how long it took."""
        took = now - self.running.pop(job, now)
        self.open.pop(job.log, None)
        self._guessed.update({job.rule: job.seconds})
        self._taken.update({job.rule: took})
        return took

    def seconds_left(self, now: float, told: Mapping[Listed, float]) -> float:
        """`told` is the time left of the running jobs that know it. Other jobs take their guess,
        scaled by how the guesses of their rule have turned out."""
        guessed, taken = self._guessed.copy(), self._taken.copy()
        for job, left in told.items():
            guessed.update({job.rule: job.seconds})
            taken.update({job.rule: now - self.running[job] + left})
        rest = [0.0]
        for job in self.open.values():
            whole = job.seconds * (taken[job.rule] / guessed[job.rule] if guessed[job.rule] else 1)
            rest.append(told.get(job, max(whole - (now - self.running.get(job, now)), 1)))
        busy = sum(self._taken.values()) + sum(now - start for start in self.running.values())
        abreast = max(1, busy / max(now - (self._first or now), 1e-9), len(self.running))
        return max(sum(rest) / abreast, *rest)
