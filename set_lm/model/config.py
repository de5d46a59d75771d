"""BERT's configuration, plus where the tags' embeddings are stored and how they are combined with the tokens'."""

from typing import Any

import transformers
from transformers import PreTrainedConfig

from .families import FAMILY_KINDS, in_our_terms, require_supported
from .format_version import FORMAT_VERSION, require_known_format
from .grammar import GrammarSettings

_CHOICES = {
    "grammar": ("none", "pos"),
    "grammar_table": ("none", "pos", "dep"),
    "grammar_fusion": ("add", "concat"),
    "grammar_at": ("input", "output"),
    "pooling": ("cls", "mean"),
}
# Stock BERT classes would load our weights and then ignore the tags. This suffix on the saved activation stops them.
_NOT_FOR_STOCK_BERT = " (load this model with set-lm's classes)"


class SetConfig(GrammarSettings, PreTrainedConfig):
    """The defaults describe `set-6m`.

    Besides BERT's settings:

    - `grammar="pos"` is SET's embedding: each tag has a row of the word embeddings, which is added to the token's.
    - `grammar_table` gives tags or dependency labels a table of their own. Its vectors are added or concatenated
      (`grammar_fusion`), before the first layer or after the last (`grammar_at`). A model may have both kinds.
    - `embedding_size` makes the embeddings narrower or wider than the layers, as in ELECTRA.
    - `pooler_act` is the pooler's activation, and `vocabulary_head_act` that of the MLM head if it is not `hidden_act`.
    - `pooling` says what a sequence classifier reads: BERT's pooler at the first token (`cls`), or the mean of all
      tokens' hidden states, layer-normalized without weights (`mean`).
    - `label_thresholds` has, for each label of a multi-label classifier, the probability above which it is chosen.
    - `classifier_hidden_size` adds a layer of that many units before a sequence classifier.
    - `takes_pairs` says whether a classifier was trained on two texts. It is `None` for a model from elsewhere.
    - `text_columns` names the training table's columns that held the text. `set-lm predict` reads the same ones.
    - A token classifier with `marks_predicate` expects segment 1 on the pieces of the predicate.
    """

    model_type = "set"

    format_version: int = FORMAT_VERSION
    vocab_size: int = 30522
    hidden_size: int = 144
    num_hidden_layers: int = 6
    num_attention_heads: int = 6
    intermediate_size: int = 576
    hidden_act: str = "gelu"
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    initializer_range: float = 0.02
    layer_norm_eps: float = 1e-12
    pad_token_id: int | None = 0
    embedding_size: int | None = None
    pooler_act: str = "tanh"
    vocabulary_head_act: str | None = None
    classifier_dropout: float | None = None
    classifier_hidden_size: int | None = None
    pooling: str = "cls"
    label_thresholds: list[float] | None = None
    tie_word_embeddings: bool = True

    grammar: str = "pos"
    grammar_table: str = "none"
    grammar_table_size: int = 100
    grammar_fusion: str = "add"
    grammar_at: str = "input"
    takes_pairs: bool | None = None
    text_columns: list[str] | None = None
    marks_predicate: bool = False
    mask_token_id: int | None = 103
    mask_grammar_id: int = 96
    history: list[dict[str, Any]] | None = None  # each stage of training, for the model card

    def __post_init__(self, **kwargs: Any) -> None:
        require_known_format(self.format_version)
        self.format_version = FORMAT_VERSION  # a model of an earlier format is saved again in today's
        self.hidden_act = self.hidden_act.removesuffix(_NOT_FOR_STOCK_BERT)
        super().__post_init__(**kwargs)

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.hidden_size

    def check(self) -> None:
        """Refuse invalid settings. The model calls this, as `from_pretrained` overrides some after `__post_init__`."""
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is {getattr(self, name)!r}; it must be one of {', '.join(choices)}.")
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"A width of {self.hidden_size} cannot be split into {self.num_attention_heads} heads.")

    @classmethod
    def get_config_dict(cls, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Read a checkpoint of BERT's family as a model without grammar."""
        settings, unused = super().get_config_dict(*args, **kwargs)
        require_supported(settings)
        kind = settings.get("model_type", "bert")
        if kind in FAMILY_KINDS:
            settings = in_our_terms(transformers.AutoConfig.for_model(kind).to_diff_dict() | settings)
        if settings and kind != cls.model_type:
            settings.update(model_type=cls.model_type, grammar="none")
        return settings, unused

    def to_dict(self) -> dict[str, Any]:
        settings = super().to_dict()
        if self.uses_grammar:
            settings["hidden_act"] += _NOT_FOR_STOCK_BERT
        return settings
