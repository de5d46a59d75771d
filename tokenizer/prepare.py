"""`python tokenizer/prepare.py ...` takes the arguments of `set-lm prepare`."""

import sys

from set_lm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["prepare", *sys.argv[1:]]))
