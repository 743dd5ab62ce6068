"""Ratios from interleaved runs in one process."""

import statistics
import time

import torch


def interleaved(works, rounds, clock=time.perf_counter, warm_ups=2):
    """The seconds that each of `works` takes in each round. They take turns going first."""
    seconds = {name: [] for name in works}
    for turn in range(-warm_ups, rounds):
        for name in list(works)[:: 1 if turn % 2 else -1]:
            started = clock()
            works[name]()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds[name].append(clock() - started)
    return {name: taken[warm_ups:] for name, taken in seconds.items()}


def ratio(seconds, peer, ours="ours"):
    return statistics.median(a / b for a, b in zip(seconds[peer], seconds[ours], strict=True))


def each(seconds, name, count):
    """Milliseconds for one of the `count` items of a round."""
    return 1000 * statistics.median(seconds[name]) / count
