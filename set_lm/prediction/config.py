"""Settings of `set-lm predict`."""

from dataclasses import dataclass

from set_lm.errors import UserError, require_at_least


@dataclass(frozen=True, kw_only=True)
class PredictConfig:
    """Fill masks, classify or label spans, by the kind of model.

    Args:
        model: A run folder or an export.
        file: A text a line, with a tab between the two of a pair, or a table. Standard input if unset.
        out: Write to this new .jsonl or .csv file instead of standard output.
        text_column: In a table. Found by its usual names if unset.
        pair_column: In a table. Found by its usual names if unset.
        encoding: Of the input.
        top_k: How many tokens to offer for each [MASK] (5 if unset), or how many labels a classifier gives scores for.
    """

    model: str
    file: str | None = None
    out: str | None = None
    text_column: str | None = None
    pair_column: str | None = None
    encoding: str = "utf-8"
    top_k: int | None = None

    def __post_init__(self) -> None:
        require_at_least(1, self, "top_k")
        if self.out and not self.out.lower().endswith((".jsonl", ".csv")):
            raise UserError(f"--out is {self.out}; it must end in .jsonl or .csv.")
