"""Holds every use of Snakemake's insides. No other package imports Snakemake or its plug-ins.

- `graph` makes Snakemake run exactly the jobs that endostride finds still to be done.
- `command` starts Snakemake in this process.
- `events` passes its log on to a display of progress.
- `profiles` tells the default profile what the user's own leaves open.
- `slurm` mends how its Slurm plug-ins poll.

pyproject.toml admits only the minor versions that these were tested with.
"""
