"""Settings of `set-lm predict`."""

from dataclasses import dataclass

from set_lm.errors import UserError, require_at_least
from set_lm.settings.taggers import require_tagger


@dataclass(frozen=True, kw_only=True)
class PredictConfig:
    """Fill masks, classify texts or label spans, depending on the model.

    Args:
        model: The model to use: a run's folder or an export.
        file: The input: a table, or a file with one text on each line and a tab between the two texts of a pair.
            If unset, standard input is read.
        out: Write the answers to this new .csv, .xlsx, .parquet or .jsonl file instead of standard output.
        text_column: The table's column that holds the text. If unset, it is found by its usual names.
        pair_column: The table's column that holds the second text of a pair. If unset, it is found by its usual names.
        encoding: The encoding of the input.
        top_k: The number of tokens to offer for each [MASK] (5 if unset), or of labels that a classifier gives
            probabilities for. A number as large as the number of labels gives them all.
        tagger: Where the tags come from, if not from the model's own tagger: nltk, spacy, spacy:MODEL, or given for
            tags in the data. They must be of the model's tag set.
        tag_column: The column that holds given tags. If unset, it is upos in CoNLL-U, and is otherwise found by its
            usual names or its contents.
    """

    model: str
    file: str | None = None
    out: str | None = None
    text_column: str | None = None
    pair_column: str | None = None
    encoding: str = "utf-8"
    top_k: int | None = None
    tagger: str | None = None
    tag_column: str | None = None

    def __post_init__(self) -> None:
        require_at_least(1, self, "top_k")
        require_tagger(self.tagger)
        if self.out and not self.out.lower().endswith((".csv", ".xlsx", ".parquet", ".jsonl")):
            raise UserError(f"--out is {self.out}; it must end in .csv, .xlsx, .parquet or .jsonl.")
