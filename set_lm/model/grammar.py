"""What a model's grammar settings imply. This needs no transformers, so an ONNX export can be read without it."""

from typing import Any


class GrammarSettings:
    """For a config with the settings `grammar` and `grammar_table`."""

    @property
    def uses_grammar(self: Any) -> bool:
        return self.grammar != "none" or self.grammar_table != "none"

    @property
    def reads_tags(self: Any) -> bool:
        """Whether the grammar includes part-of-speech tags, and is not only dependency labels."""
        return "pos" in (self.grammar, self.grammar_table)
