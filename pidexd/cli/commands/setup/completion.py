"""`pidexd completion`."""

from argparse import ArgumentParser, Namespace

import shtab

from pidexd.cli.parser import COMMANDS, build_parser, examples
from pidexd.config.places import Places


def add_completion(parser: ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=shtab.SUPPORTED_SHELLS, help="the shell that is to read it"
    )
    parser.epilog = examples(
        "completion bash >> ~/.bash_completion",
        'completion zsh > "$folder_on_your_fpath/_pidexd"',
    )


def run_completion(args: Namespace, places: Places) -> int:
    print(shtab.complete(build_parser(list(COMMANDS)), args.shell))
    return 0
