"""minigpt languages"""

from argparse import ArgumentParser, Namespace

from minigpt.commands.flags import add_json_flag, print_json
from minigpt.corpora.language import BUILT_IN, Language
from minigpt.support.terminal import Terminal


def add_arguments(parser: ArgumentParser) -> None:
    add_json_flag(parser)


def run(flags: Namespace) -> None:
    rows = [
        {"name": language.name, "tokens": len(language.tokenizer), "description": language.description}
        for language in map(Language.load, BUILT_IN)
    ]
    if flags.json:
        print_json({"languages": rows})
    else:
        Terminal().table(list(rows[0]), ([str(value) for value in row.values()] for row in rows), left=(0, 2))
