"""`accelerate launch finetune/glue.py ...` takes the arguments of `set-lm finetune glue`."""

import sys

from set_lm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["finetune", "glue", *sys.argv[1:]]))
