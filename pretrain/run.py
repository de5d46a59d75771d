"""`accelerate launch pretrain/run.py ...` takes the arguments of `set-lm pretrain`."""

import sys

from set_lm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["pretrain", *sys.argv[1:]]))
