"""How both commands behave as processes: a quick start, UTF-8 output, and short errors."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from minigpt.display import show_text


@contextmanager
def command(name: str) -> Iterator[None]:
    """A user's mistake ends as a line or two on stderr, and a non-zero exit."""
    # By default, PyTorch's idle threads spin so long that one other busy program slows training a hundredfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        discard_output()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except (ValueError, OSError, FloatingPointError, MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "allocate" in str(error):
            message = "Out of memory. Use a smaller model, batch or context, or fewer samples."
        elif isinstance(error, RuntimeError):
            raise
        elif isinstance(error, OSError) and error.strerror:
            place = error.filename or "A write failed"
            message = f"{place}: {error.strerror}. Check the path, its permissions and the free space."
        else:
            message = str(error)
        print(f"{name}: error: {show_text(message)}", file=sys.stderr)
        raise SystemExit(1) from None


def discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def quick_imports() -> Iterator[None]:
    """PyTorch and Lightning make a million lasting objects. Not searching them for garbage saves 40% of the import."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
