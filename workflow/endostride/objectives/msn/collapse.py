"""When an MSN run counts as collapsed."""

_LEAST_SHARE = 0.1


def collapse_warning(used: float, prototypes: int, batch_size: int) -> str | None:
    """`used` is the mean number of different prototypes that are nearest to a batch's images."""
    possible = min(prototypes, batch_size)
    if used >= min(max(_LEAST_SHARE * possible, 2), possible - 0.5):
        return None
    return (
        f"Collapse: a batch uses {used:.1f} prototypes of {possible} possible. "
        "Keep sinkhorn and me_max on, or lower the learning rate."
    )
