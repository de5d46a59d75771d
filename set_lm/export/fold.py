"""A model with tags as a stock BERT: token type `2 * tag + segment` has the sum of the two rows."""

from typing import Any

import torch
import transformers

from set_lm.errors import UserError
from set_lm.model.config import SetConfig

_SHAPE = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout", "max_position_embeddings"),
    *("type_vocab_size", "layer_norm_eps", "pad_token_id", "id2label", "label2id", "problem_type"),
    "tie_word_embeddings",
    *("takes_pairs", "marks_predicate", "text_columns"),  # for `set-lm predict`
)


def _has_hidden_layer(config: SetConfig) -> bool:
    """Only a sequence classifier uses the setting. Other models may have inherited it from an earlier task."""
    heads = config.architectures or ["ForSequenceClassification"]
    return bool(config.classifier_hidden_size) and heads[0].endswith("ForSequenceClassification")


def folded_output(config: SetConfig) -> str | None:
    """The tokenizer output that goes into the token types, or an error that says why the model cannot fold."""
    if config.grammar_table != "none" and config.grammar_at == "output":
        reason = "its grammar joins after the last layer, and token types come before the first"
    elif config.grammar_table == "dep" and config.grammar != "none":
        reason = "it uses both tags and dependency labels, and a token type holds only one"
    elif _has_hidden_layer(config):
        reason = "its classifier has a hidden layer, which stock BERT lacks"
    elif config.uses_grammar and (config.type_vocab_size != 2 or config.marks_predicate):
        reason = "it needs the token types for more than two plain segments"
    else:
        return ("dependency_ids" if config.grammar_table == "dep" else "grammar_ids") if config.uses_grammar else None
    raise UserError(f"This model cannot become a stock BERT: {reason}. Use --format set or --format onnx.")


@torch.no_grad()
def fold(model: Any) -> Any:
    config, encoder = model.config, model.bert
    settings = {name: getattr(config, name) for name in _SHAPE}
    weights = {name: weight for name, weight in model.state_dict().items() if not name.startswith("bert.grammar_")}
    if folded_output(config):
        tokens, tags = encoder.embeddings.word_embeddings.weight, config.grammar_table_size
        rows = tokens[:tags] * (config.grammar != "none")
        if encoder.grammar_projection is not None:  # linear, so it splits into a part for the token and one for the tag
            rows = encoder.grammar_projection(torch.cat([rows, encoder.grammar_table.weight], dim=1))
            weights["bert.embeddings.word_embeddings.weight"] = (
                tokens @ encoder.grammar_projection.weight[:, : tokens.shape[1]].T
            )
            settings["tie_word_embeddings"] = False  # an MLM head keeps the matrix as it was
        elif encoder.grammar_table is not None:
            rows = rows + encoder.grammar_table.weight
        types = (rows[:, None] + encoder.embeddings.token_type_embeddings.weight).flatten(0, 1)
        weights["bert.embeddings.token_type_embeddings.weight"] = types
        settings |= {"type_vocab_size": len(types), "has_folded_tags": True}
    if "cls.predictions.decoder.bias" in weights:  # stock BERT has this second name for it even when nothing is tied
        weights["cls.predictions.bias"] = weights["cls.predictions.decoder.bias"]
    bert = getattr(transformers, type(model).__name__.replace("Set", "Bert"))(transformers.BertConfig(**settings))
    bert.load_state_dict(weights)
    return bert.eval()
