"""The command line: arguments, progress and error messages."""

import argparse
import atexit
import gc
import io
import re
import shlex
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from data_gen.errors import InputError
from observer_nets import __version__
from observer_nets.cli import assess, evaluate, optimise, simulate, study, train

COMMANDS = {
    "assess": assess,
    "train": train,
    "evaluate": evaluate,
    "optimise": optimise,
    "optimize": optimise,
    "simulate": simulate,
    "study": study,
}


def parser() -> argparse.ArgumentParser:
    whole = _Parser(prog="observer-nets")
    whole.add_argument("--version", action="version", version=__version__)
    commands = whole.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    return whole


def main(arguments: Sequence[str] | None = None) -> int:
    """`observer-nets assess`, `train`, `evaluate`, `optimise`, `simulate` or `study`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = parser().parse_args(arguments)
    options.command_line = shlex.join(["observer-nets", *arguments])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not stop a plain ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    earlier = signal.signal(signal.SIGTERM, _terminate)
    earlier_hook, threading.excepthook = threading.excepthook, _thread_failed
    # Looking for cycles among torch's modules is a quarter of starting and stopping.
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        COMMANDS[options.command].run(options)
    except (InputError, OSError) as error:
        flags = re.sub(r"`(\w+)=`", lambda found: "--" + found[1].replace("_", "-"), str(error))
        return _fail(f"error: {flags}", 2)
    except MemoryError:
        return _fail("error: out of memory: use fewer or smaller images", 2)
    except FloatingPointError as error:
        return _fail(f"error: {error}", 1)
    except KeyboardInterrupt as stop:
        status = 128 + (stop.args[0] if stop.args else signal.SIGINT)
        return _fail("interrupted; the same command resumes from here", status)
    finally:
        signal.signal(signal.SIGTERM, earlier)
        threading.excepthook = earlier_hook
        gc.set_threshold(*thresholds)
    return 0


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer raises a full disk again in the main thread, which reports it."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def _terminate(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(_fail(f"error: {message} (see --help)", 2))


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
