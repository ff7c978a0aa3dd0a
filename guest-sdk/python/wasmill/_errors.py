"""Exceptions as the failures that the host reports."""

import linecache
import os
import re
import sys
import traceback

from wit_world.imports.types import Failure

from ._columns import Unfit
from ._context import Retryable

SDK_FOLDER = os.path.dirname(__file__)
#: componentize-py mounts each folder of the Python path under a number.
MOUNT = re.compile(r'(?<=File ")/\d+/')
LATE_IMPORT = "A module must first be imported while the component is built: at the top of a file."


def keep_sources(folder: str) -> None:
    """Reads the project's files while there still are files, so that tracebacks can quote them."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if path and path.startswith(folder + "/") and (lines := linecache.getlines(path)):
            # An entry without a time is never checked against the disk.
            linecache.cache[path] = (0, None, lines, path)


def failure_of(error: BaseException) -> Failure:
    """The first line says what went wrong, and the traceback follows."""
    message = str(error)
    if not isinstance(error, Unfit):
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [f for f in report.stack if not f.filename.startswith(SDK_FOLDER + "/")]
        message = f"{type(error).__name__}: {message}"
        if report.stack:
            message += "\n" + MOUNT.sub("", "".join(report.format())).rstrip()
    if isinstance(error, ImportError):
        message += "\n" + LATE_IMPORT
    return Failure(printable(message), isinstance(error, Retryable))


def printable(text: str) -> str:
    """Without lone surrogates, on which the bindings would trap."""
    return text.encode(errors="backslashreplace").decode()
