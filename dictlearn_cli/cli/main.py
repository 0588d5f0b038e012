"""The entry point, and the one place that turns errors and signals into messages and statuses."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from dictlearn_cli.batch.failures import describe
from dictlearn_cli.batch.signals import Interrupted, raising_on_signals
from dictlearn_cli.cli.catalogue import COMMANDS, load_command, suggestion
from dictlearn_cli.cli.reporter import print_line
from dictlearn_cli.settings.errors import DictlearnError, SettingsError

BROKEN_PIPE_STATUS = 141  # what a shell reports for any program that SIGPIPE ended
COMPLETION_VARIABLE = "_DICTLEARN_COMPLETE"
BLAS_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Program(click.Group):
    """The commands of the catalogue, each imported when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return load_command(cmd_name)
        if ctx.resilient_parsing:
            return None
        advice = suggestion(cmd_name.lower(), list(COMMANDS), "dictlearn --help lists them")
        raise SettingsError(f"{cmd_name} is not a command; {advice}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, load_command(name).get_short_help_str(limit=200)) for name in COMMANDS]
        with formatter.section("Commands"):
            formatter.write_dl(rows)


@click.group(
    cls=Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Each command has its own --help, with an example.",
)
@click.version_option(package_name="dictlearn-cli", message="%(prog)s %(version)s")
def program() -> None:
    """Learn sparse dictionaries from image patches, and denoise, inpaint and deblur with them."""


def main() -> None:
    """Run as a process."""
    # All threads are our own, so that --threads caps them. BLAS reads this when it is loaded.
    os.environ.update(dict.fromkeys(BLAS_VARIABLES, "1"))
    # A site's setting would overrule ours, and some file systems have no locks.
    os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:  # closed by whatever started us
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has no σ for the help.
        sys.stdout.reconfigure(encoding="utf-8")
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        sys.exit(shell_complete(program, {}, "dictlearn", COMPLETION_VARIABLE, instruction))
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Already reported. Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # Otherwise Python searches all of Numba's objects for garbage as it exits.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        with raising_on_signals(), program.make_context("dictlearn", list(arguments)) as context:
            return program.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "dictlearn"
        print_line(f"error: {error.format_message()} See {command} --help.")
        return error.exit_code
    except BrokenPipeError:
        return BROKEN_PIPE_STATUS
    except Interrupted as signal:
        print_line(str(signal))
        return signal.exit_status
    except (DictlearnError, OSError, MemoryError) as error:
        print_line(f"error: {describe(error)}")
        return error.exit_status if isinstance(error, DictlearnError) else 1
