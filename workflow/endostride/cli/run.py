"""endostride run: starts Snakemake, with the workflow, the study file and the profile filled in."""

import os
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from endostride.cli.study import STUDY_FILE
from endostride.config.load import workflow_root
from endostride.config.yaml_files import read_yaml
from endostride.formats.logs import ONLY_TO_LOGS

_ABOUT = """\
Runs whatever the study still needs, from the videos to results/report.html.
It is safe to stop it and start it again: finished work is kept."""
_MORE = """\
targets:
  frames                store the frames, and write results/frames.html to check them
  weights               fetch the public models
  encoders              pre-train
  results/table1.tex    or any other file that the study makes

often needed:
  -n, --dry-run         list the jobs, and run none
  -c N, --cores N       use at most N cores; default: all
  -k, --keep-going      after a failure, go on with the jobs that do not depend on it
  -R RULE               redo that rule, and all that follows
  --config KEY=VALUE    change a setting for this run, such as "seeds=[0, 1]"
  --unlock              after a run was killed

Any other flag goes to Snakemake as it is; snakemake --help lists them."""


def run(arguments: Namespace) -> int:
    """Runs Snakemake, and shows its progress and the results. Returns the exit status."""
    ours, rest = _parser().parse_known_args(arguments.rest)
    flags = _for_snakemake(ours, rest)
    # These take a second to import, which --help should not wait for.
    from endostride.cli.display import Display
    from endostride.running.adapter.command import Command

    display = Display(ours.directory.resolve(), Path.cwd())
    command = Command(flags, display)
    if ours.verbose or command.has_output_of_its_own:
        command.hand_over()
    os.environ[ONLY_TO_LOGS] = "1"
    succeeded, results = command.run()
    display.show_results(results)  # They come last, when the display is gone.
    return 0 if succeeded else 1


def _parser() -> ArgumentParser:
    """Returns the parser of the flags that do not go to Snakemake as they are."""
    parser = ArgumentParser(
        prog="endostride run",
        usage="%(prog)s [TARGET ...] [options]",
        description=_ABOUT,
        epilog=_MORE,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "-d", "--directory", type=Path, default=Path(), metavar="DIR", help="the study's folder"
    )
    parser.add_argument(
        "--configfile",
        "--configfiles",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="default: study.yaml, or without one the built-in demonstration",
    )
    parser.add_argument("--profile", metavar="NAME", help="slurm, to run on a cluster")
    parser.add_argument(
        "--verbose", action="store_true", help="show Snakemake's own output, and that of each job"
    )
    return parser


def _for_snakemake(ours: Namespace, rest: list[str]) -> list[str]:
    """Returns Snakemake's arguments: the `rest` of the user's, and then those that `ours` imply."""
    files = ours.configfile or []
    study_file = ours.directory / STUDY_FILE
    if not files and study_file.exists():
        files = [study_file]
    for file in files:
        read_yaml(file)  # Snakemake's own message for a broken file does not say where.
    added = ["--snakefile", workflow_root() / "Snakefile", "--directory", ours.directory]
    if files:
        added += ["--configfile", *(file.resolve() for file in files)]
    if ours.profile:
        added += ["--profile", _find_profile(ours.profile, ours.directory)]
    # Ours last, since Snakemake would take a target that follows a list of files for one more file.
    return [*rest, *map(str, added)]


def _find_profile(name: str, study_folder: Path) -> Path | str:
    """Returns the study's profile of that name, or the workflow's, or else the name as it is."""
    for root in (study_folder, workflow_root()):
        folder = root / "profiles" / name
        if folder.is_dir():
            return folder.resolve()
    return name
