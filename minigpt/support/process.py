"""Gives both commands a quick start, UTF-8 output and short error messages."""

import atexit
import errno
import gc
import importlib
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from minigpt.limits import InputError
from minigpt.support.display import show_text

OUR_MODULES = ("minigpt", "training", "callbacks", "datamodules", "lightning_modules", "train", "__main__")
IN_YOUR_CODE = "This error is in a stage of your own."


@contextmanager
def command(name: str) -> Iterator[None]:
    """Ends a user's mistake with a line or two on stderr, and a non-zero exit. Any other error keeps its traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except (ValueError, OSError, FloatingPointError, MemoryError, RuntimeError) as error:
        if is_closed_pipe(error):  # the reader, such as `head`, has seen enough
            discard_output()
            return
        if os.environ.get("MINIGPT_TRACEBACK") == "1" or is_users_own(error):
            raise
        if isinstance(error, MemoryError) or _is_out_of_memory(error):
            message = "Out of memory. Use a smaller model, batch or context, or fewer samples."
        elif not isinstance(error, InputError | OSError | FloatingPointError):
            error.add_note(f"This is a fault in {name} or in a library, and not a mistake of yours.")
            raise
        elif isinstance(error, OSError) and error.strerror:
            place = error.filename or "A write failed"
            message = f"{place}: {error.strerror}. Check the path, its permissions and the free space."
        else:
            message = str(error)
        print(f"{name}: error: {show_text(message)}", file=sys.stderr)
        raise SystemExit(1) from None


def is_users_own(error: BaseException) -> bool:
    """Returns whether an error passed through the user's code, such as a stage, so that they need its traceback."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = {frame.f_globals.get("__name__", "__main__").partition(".")[0] for frame, _ in frames}
    others = modules - {*OUR_MODULES, *sys.stdlib_module_names}
    if IN_YOUR_CODE in getattr(error, "__notes__", ()):
        return True
    if not others:
        return False
    installed = importlib.import_module("importlib.metadata").packages_distributions()
    return bool(others - installed.keys())


def is_closed_pipe(error: BaseException) -> bool:
    """Returns whether the error is a write to a closed pipe, which Windows reports as an invalid argument."""
    on_windows = os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


def _is_out_of_memory(error: Exception) -> bool:
    """Returns whether PyTorch ran out of memory. It has an error class for a GPU, but only a message for the CPU."""
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_cpu or type(error).__name__ == "OutOfMemoryError"


def discard_output() -> None:
    """Sends all further standard output to the null device."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def quick_imports() -> Iterator[None]:
    """Pauses garbage collection during imports, which saves 40% of their time.

    PyTorch and Lightning make a million lasting objects, and the collector would search them over and over.
    """
    # By default, PyTorch's idle threads spin so long that one other busy program slows training a hundredfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    gc.disable()
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        gc.freeze()
        gc.enable()


@atexit.register
def _unfreeze_for_triton() -> None:
    """Unfreezes the garbage collector at exit if Triton is loaded, which would report frozen objects as leaked.

    Triton comes with CUDA builds of PyTorch. Collecting takes a second, so a process without it skips this.
    """
    if "triton" in sys.modules:
        gc.unfreeze()
