"""Distil MiniLM into a small model, on intents with 10 labelled rows in each class and the other rows unlabelled.

DATA holds train.csv and test.csv with the columns text and label, as CLINC does. Running it again resumes.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from set_lm.cli.main import main
from set_lm.distillation import examples
from set_lm.distillation.alteration import Alterer, Words

LABELLED_ROWS = 10


def without_tags(words: Words) -> Alterer:
    return Alterer(words._replace(tags=np.zeros_like(words.tags)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("student")
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--labelled_only", action="store_true", help="give the teacher no unlabelled rows")
    parser.add_argument("--random_swaps", action="store_true", help="swap words whatever their tags")
    arguments = parser.parse_args()
    out = arguments.out
    out.mkdir(parents=True, exist_ok=True)
    rows = pd.read_csv(arguments.data / "train.csv", keep_default_na=False).sample(frac=1, random_state=0)
    is_labelled = rows.groupby("label").cumcount() < LABELLED_ROWS
    rows[is_labelled].to_csv(out / "labelled.csv", index=False)
    rows[~is_labelled][["text"]].to_csv(out / "unlabelled.csv", index=False)

    job = ["finetune", "classify", "--data", f"{out}/labelled.csv", "--test", f"{arguments.data}/test.csv"]
    if code := main([*job, "--model", "sentence-transformers/all-MiniLM-L6-v2", "--out", f"{out}/teacher"]):
        raise SystemExit(code)
    name = "student" + "-labelled-only" * arguments.labelled_only + "-random-swaps" * arguments.random_swaps
    job += ["--model", arguments.student, "--teacher", f"{out}/teacher", "--out", f"{out}/{name}"]
    job += [] if arguments.labelled_only else ["--unlabelled", f"{out}/unlabelled.csv"]
    with patch.object(examples, "Alterer", without_tags) if arguments.random_swaps else nullcontext():
        raise SystemExit(main(job))
