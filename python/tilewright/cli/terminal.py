"""How both commands talk to the user: plain text, short errors and exit statuses."""

import argparse
import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from tilewright.errors import Error
from tilewright.printable import printable

# By the shell's convention, a command that a signal stopped exits with this plus the signal's number.
_SIGNALLED = 128


class Parser(argparse.ArgumentParser):
    """Reports a bad command line like any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see `{self.prog} --help`")


def exit_status(command: Callable[[], int]) -> int:
    """Run a command, and turn whatever a user can cause into a message and a status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: complain(str(message), "warning")
            status = command()
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return _SIGNALLED + signal.SIGPIPE
    except Error as error:
        complain(str(error))
    except OSError as error:
        reason = error.strerror or str(error)
        complain(f"{error.filename}: {reason}" if error.filename else reason)
    except MemoryError:
        complain("out of memory")
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    return 1


def say(line: str) -> None:
    print(_plain(line, sys.stdout.encoding), flush=True)


def complain(message: str, kind: str = "error") -> None:
    lines = [_plain(line, sys.stderr.encoding) for line in message.split("\n")]
    with contextlib.suppress(BrokenPipeError):
        print(f"{kind}:", "\n".join(lines), file=sys.stderr)


def _plain(text: str, encoding: str) -> str:
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _discard_output() -> None:
    """Otherwise Python tries to flush it again on the way out, and reports that it can't."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
