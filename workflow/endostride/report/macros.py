"""Every number as a LaTeX macro, so that a paper's text cannot drift from its tables."""

from endostride.config.base import macro_key
from endostride.report.results import Results
from endostride.report.summary import Key, primary_comparison
from endostride.report.table import bounds, latex_text, mean_and_sd, number

_PREAMBLE = r"""% \input this in the preamble. Keys are encoder/eval stride/task/protocol/metric:
%   \result{videomae-30/30/polyp/linear/f1}   the mean; add /sd or /interval for more
\newcommand{\result}[1]{\ifcsname endostride/#1\endcsname\csname endostride/#1\endcsname
  \else\errmessage{No result is named #1}\fi}
"""


def _name(key: Key) -> str:
    parts = ["-".join(filter(None, key[:2])), *key[2:]]
    return "/".join(map(macro_key, parts))


def macros(results: Results) -> str:
    defined = {}
    for key in dict.fromkeys(map(Key._make, results.metrics[list(Key._fields)].to_numpy())):
        values = results.values(key)
        is_count = key.metric.endswith(("clips", "dimensions"))
        defined[_name(key)] = number(values.mean(), 0 if is_count else 3)
        if "±" in (spread := mean_and_sd(values)):
            defined[f"{_name(key)}/sd"] = spread.partition(" ± ")[2]
        if (interval := bounds(results.interval(key))) != "–":
            defined[f"{_name(key)}/interval"] = interval
    primary = results.difference(primary_comparison(results.config))
    named = {
        "DatasetName": results.data_name,
        "SeedCount": str(len(results.config.seeds)),
        "TestPatients": str(len({v.patient for v in results.index.videos if v.split == "test"})),
        "PrimaryDelta": number(primary.mean, signed=True),
        "PrimaryInterval": bounds(primary, signed=True).replace("–", "(no interval)"),
    }
    lines = [rf"\newcommand{{\{name}}}{{{latex_text(text)}}}" for name, text in named.items()]
    lines += [
        rf"\expandafter\def\csname endostride/{name}\endcsname{{{latex_text(text)}}}"
        for name, text in defined.items()
    ]
    return "% Synthetic data.\n" * results.index.synthetic + _PREAMBLE + "\n".join(lines) + "\n"
