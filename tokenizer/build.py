"""`python tokenizer/build.py BERT_NAME DIR` saves a SetTokenizer, for machines without the Hub or NLTK's data."""

import argparse
from pathlib import Path

from set_lm.checkpoints.saving import save_tokenizer
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.errors import UserError
from set_lm.storage.files import atomic, make_folder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bert", help="a BERT checkpoint, by Hub name or folder")
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    try:
        make_folder(arguments.out.parent)
        with atomic(arguments.out) as folder:
            save_tokenizer(load_set_tokenizer(arguments.bert), folder)
    except UserError as error:
        parser.exit(1, f"error: {error}\n")
