"""Shows users' text as typed or visibly escaped, so that it never acts as a command to the terminal."""

import os
import re
import shlex
import unicodedata
from pathlib import PurePath

END_MARK = "∎"
# Control codes but for tab and newline, line separators, text-direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def show_text(text: str) -> str:
    """Returns the text with its control codes escaped. Newlines and tabs are kept."""
    return _UNSAFE.sub(lambda match: _escape(match[0]), text)


def show_line(text: str) -> str:
    """Returns the text on a single line, with newlines, tabs and control codes escaped."""
    return show_text(text).replace("\n", r"\n").replace("\t", r"\t")


def show_typed(text: str) -> str:
    """Returns the text on a single line, as it would be typed for a flag such as --prompt."""
    return show_line(text.replace("\\", r"\\"))


def read_typed(text: str) -> str:
    r"""Returns a flag's value with the escapes \n, \t and \\ decoded. Any other backslash is kept."""
    return re.sub(r"\\([nt\\])", lambda match: {"n": "\n", "t": "\t", "\\": "\\"}[match[1]], text)


def show_token(token: str) -> str:
    """Returns the token with every character visible. For example, a space becomes ␣."""
    if token == "\0":  # it ends a record
        return END_MARK
    if len(token) == 1 and unicodedata.category(token).startswith("M"):
        return "◌" + token  # an accent needs something to sit on
    return "".join("␣" if c == " " else c if c.isprintable() and c != "\\" else _escape(c) for c in token)


def show_argument(argument: object) -> str:
    """Returns a path or value quoted as it must be typed into this system's shell."""
    return show_line(for_windows(argument) if os.name == "nt" else shlex.quote(str(argument)))


def for_windows(argument: object) -> str:
    """Returns the argument quoted for both PowerShell and Git Bash. Only an apostrophe makes the two differ."""
    text = argument.as_posix() if isinstance(argument, PurePath) else str(argument)
    if re.fullmatch(r"[\w./:=+-]+", text):
        return text
    if not re.search(r'[$`!"\\]', text):
        return f'"{text}"'
    return shlex.quote(text) if "MSYSTEM" in os.environ else "'" + text.replace("'", "''") + "'"


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()
