"""`accelerate launch finetune/bio.py ...` takes the arguments of `set-lm finetune bio`."""

import sys

from set_lm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["finetune", "bio", *sys.argv[1:]]))
