"""endostride run: Snakemake, with the workflow, the study file and the profile filled in."""

import io
import os
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from endostride.cli.study import STUDY_FILE
from endostride.config.load import read_yaml, workflow_root
from endostride.errors import StudyError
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
_OWN_OUTPUT = (
    "dryrun quiet printshellcmds debug debug_dag unlock touch lint report dag rulegraph "
    "filegraph d3dag summary detailed_summary list_rules list_target_rules list_changes "
    "list_input_changes list_params_changes list_untracked delete_all_output delete_temp_output "
    "cleanup_metadata cleanup_shadow archive containerize print_compilation immediate_submit"
)
"""Snakemake's options that ask for something other than a run's progress."""


def run(arguments: Namespace) -> int:
    ours, rest = _parser().parse_known_args(arguments.rest)
    # The default profile looks at the command line.
    sys.argv = ["snakemake", *(given := _for_snakemake(ours, rest))]
    from snakemake.cli import args_to_api

    from endostride.cli.display import register, show_results

    parser, asked = _parsed([*given, "--logger", register(ours.directory)])
    others = (name for name in _OWN_OUTPUT.split() if hasattr(asked, name))
    is_plain = ours.verbose or any(flag.startswith("--logger") for flag in rest)
    if is_plain or any(getattr(asked, name) != parser.get_default(name) for name in others):
        os.execv(sys.executable, [sys.executable, "-m", "snakemake", *given])
    os.environ[ONLY_TO_LOGS] = "1"
    with redirect_stdout(io.StringIO()) as results:  # They come last, when the display is gone.
        succeeded = args_to_api(asked, parser)
    show_results(results.getvalue())
    return int(not succeeded)


def _parsed(flags: list[str]) -> tuple[ArgumentParser, Namespace]:
    """Snakemake would name its profiles, and answer a wrong flag with all that it has."""
    from snakemake.cli import parse_args

    try:
        with redirect_stderr(io.StringIO()) as told:
            return parse_args(flags)
    except (Exception, SystemExit) as error:
        if getattr(error, "code", 1) == 0:  # As after --version.
            raise
        cause = told.getvalue().partition("error: ")[2].strip() or error
        raise StudyError(f"{cause}\nSee endostride run --help.") from None


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        "endostride run",
        "%(prog)s [TARGET ...] [options]",
        _ABOUT,
        _MORE,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-d", "--directory", type=Path, default=Path(), metavar="DIR", help="the study's folder")
    about = "default: study.yaml, or without one the built-in demonstration"
    add("--configfile", "--configfiles", nargs="+", type=Path, metavar="FILE", help=about)
    add("--profile", metavar="NAME", help="slurm, to run on a cluster")
    add("--verbose", action="store_true", help="show Snakemake's own output, and that of each job")
    return parser


def _for_snakemake(ours: Namespace, rest: list[str]) -> list[str]:
    study = ours.directory / STUDY_FILE
    files = ours.configfile or ([study] if study.exists() else [])
    for file in files:
        read_yaml(file)  # Snakemake's own message for a broken file does not say where.
    # Last, since Snakemake would take a target that follows a list of files for one more file.
    added = ["--snakefile", workflow_root() / "Snakefile", "--directory", ours.directory]
    if files:
        added += ["--configfile", *(file.resolve() for file in files)]
    if ours.profile:
        places = (root / "profiles" / ours.profile for root in (ours.directory, workflow_root()))
        added += ["--profile", next((p.resolve() for p in places if p.is_dir()), ours.profile)]
    return [*rest, *map(str, added)]
