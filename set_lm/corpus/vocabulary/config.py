"""Settings of `set-lm vocabulary`."""

from dataclasses import dataclass

from set_lm.errors import UserError, require_at_least

from ..config import SourceOptions


@dataclass(frozen=True, kw_only=True)
class VocabularyConfig(SourceOptions):
    """Train a WordPiece vocabulary on your text, or add its words to a model's vocabulary.

    Args:
        sources: The text to read, in any form that `set-lm prepare` takes.
        size: The number of pieces in the finished vocabulary. With --extend, that includes the model's own.
        out: A new folder for the vocabulary, to name as --tokenizer in `set-lm prepare`.
        extend: Keep the vocabulary of this BERT checkpoint or SET model, with its ids, and add the words that it
            splits most often.
        cased: Keep capital letters. Otherwise the text is lower-cased. Accents are kept either way.
    """

    sources: list[str]
    size: int
    out: str
    extend: str | None = None
    cased: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "size")
        if self.cased and self.extend:
            raise UserError(f"--cased does not apply here: the vocabulary of {self.extend} decides that. Leave it out.")
