"""Tells the default profile which settings a run on a cluster still lacks.

Snakemake lays the default profile over the user's own, so it must leave out what that one states.
"""

from snakemake.cli import get_argument_parser

_LOCAL_EXECUTORS = (None, "local", "dryrun", "touch")


def unstated_on_a_cluster(flags: list[str], *options: str) -> list[str]:
    """Returns those `options` that neither the `flags` nor the user's profiles state.

    An option is named as in Snakemake's parser, such as latency_wait. A local run gives none.
    """
    profiles = get_argument_parser().parse_known_args(flags)[0].profile
    parser = get_argument_parser(None if profiles == ["none"] else profiles)
    parser.set_defaults(**dict.fromkeys(options))
    stated, _ = parser.parse_known_args(flags)
    if stated.executor in _LOCAL_EXECUTORS:
        return []
    return [option for option in options if getattr(stated, option) is None]
