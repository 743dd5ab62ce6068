"""What each evaluation rule computes for one set of clips."""

from endostride.config.schema import ProbeSettings
from endostride.formats.scores import Evaluation
from endostride.protocols.anomaly import anomaly_scores
from endostride.protocols.clips import Clips
from endostride.protocols.linear import brightness_probe, brightness_regression, polyp_probe


def linear(clips: Clips, probe: ProbeSettings) -> list[Evaluation]:
    return [fit(clips, probe) for fit in (polyp_probe, brightness_probe, brightness_regression)]


def anomaly(clips: Clips, probe: ProbeSettings) -> list[Evaluation]:
    return [anomaly_scores(clips, distance) for distance in ("euclidean", "mahalanobis")]


def matrix(clips: Clips, probe: ProbeSettings) -> list[Evaluation]:
    return [
        polyp_probe(clips, probe, "matrix"),
        brightness_probe(clips, probe, "matrix"),
        anomaly_scores(clips, "mahalanobis", "matrix_mahalanobis"),
    ]
