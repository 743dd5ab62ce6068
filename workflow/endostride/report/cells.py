"""Table cells that put their own caveats in the table's notes."""

from collections.abc import Sequence

from endostride.report.results import Results
from endostride.report.summary import Comparison, Key
from endostride.report.table import UNDEFINED, Table, bounds, mean_and_sd, number

_TRIVIAL = {"f1": "f1_always_positive", "accuracy": "accuracy_majority"}
_DAGGER = "† No better than always giving the same answer."


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


class Cells:
    def __init__(self, results: Results, table: Table) -> None:
        self.results, self.table = results, table

    def score(self, key: Key, digits: int = 3, spread: bool = True) -> str:
        """Mean ± SD over seeds."""
        values = self.results.values(key)
        text = mean_and_sd(values, digits) if spread else number(values.mean(), digits)
        for note in self.results.notes(key):
            self.table.note(f"Undefined: {note}." if text == UNDEFINED else sentence(note))
        trivial = key._replace(metric=_TRIVIAL.get(key.metric, ""))
        if values.mean() <= self.results.mean(trivial) + 1e-12:
            self.table.note(_DAGGER)
            return text + "†"
        return text

    def fixed(self, key: Key, digits: int = 3) -> str:
        """A number that no seed changes, such as a prevalence."""
        return self.score(key, digits, spread=False)

    def with_interval(self, key: Key) -> str:
        interval, text = self.results.interval(key), self.score(key, spread=False)
        if text == UNDEFINED:
            return text
        if bounds(interval) == "–":
            self.table.note(f"No interval: {interval.note}.")
            return text
        self.table.note(interval.note and f"Intervals are {interval.note}.")
        return f"{text} {bounds(interval, digits=2)}"

    def difference_rows(self, label: str, pairs: Sequence[Comparison]) -> list[list[str]]:
        """The Δ row, and under it the paired interval wherever one can be given."""
        deltas, intervals = [label], ["95% interval of Δ"]
        for pair in pairs:
            change = self.results.values(pair.key) - self.results.values(pair.against)
            if pair.key.metric in ("prevalence", *_TRIVIAL.values()):
                deltas.append(number(change.mean(), signed=True))
                intervals.append("")
                continue
            interval = self.results.difference(pair)
            deltas.append(mean_and_sd(change, signed=True))
            intervals.append(bounds(interval, signed=True))
            if interval.note and deltas[-1] != UNDEFINED:
                self.table.note(f"No interval, and so no claim: {interval.note}.")
        return [deltas, intervals] if any(cell.startswith("[") for cell in intervals) else [deltas]
