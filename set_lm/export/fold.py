"""Folds a model's tags into a stock BERT: token type `2 * tag + segment` embeds as the tag plus the segment."""

from copy import copy
from typing import Any

import torch
import transformers

from set_lm.errors import UserError
from set_lm.model.config import SetConfig
from set_lm.model.encoder import Role

from .electra import stock_electra
from .mean_pooling import with_mean_pooling_layer

_SHAPE = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout", "max_position_embeddings"),
    *("type_vocab_size", "layer_norm_eps", "pad_token_id", "id2label", "label2id", "problem_type"),
    "tie_word_embeddings",
    *("takes_pairs", "marks_predicate", "text_columns"),  # for `set-lm predict`
)


def _is_sequence_classifier(config: SetConfig) -> bool:
    """Other heads ignore the settings of this one, which they may have inherited."""
    return (config.architectures or ["ForSequenceClassification"])[0].endswith("ForSequenceClassification")


def _needs_electra(config: SetConfig) -> bool:
    """Whether the model has a part that stock BERT lacks and stock ELECTRA has."""
    if _is_sequence_classifier(config):
        has_gelu_head = (config.pooling, config.pooler_act) == ("cls", "gelu")
    else:
        has_gelu_head = config.vocabulary_head_act is not None
    return has_gelu_head or config.embedding_size is not None


def _stock_pooler_act(config: SetConfig) -> str:
    return "gelu" if _needs_electra(config) else "tanh"


def _unfoldable_classifier(config: SetConfig) -> str | None:
    """Why no stock class can compute a sequence classifier's head, if none can."""
    if config.classifier_hidden_size:
        return "its classifier has a hidden layer, which stock BERT lacks"
    if config.pooling == "cls" and config.pooler_act != _stock_pooler_act(config):
        return f"its pooler's activation is {config.pooler_act}"
    if config.pooling == "mean" and _needs_electra(config) and 2 * config.num_labels > config.hidden_size:
        return f"it pools by the mean, and ELECTRA's head can pass on only {config.hidden_size // 2} labels"
    return None


def folded_output(config: SetConfig) -> str | None:
    """The tokenizer output to fold into the token types, if any. Refuses a model that cannot be folded."""
    if config.grammar_table != "none" and config.grammar_at == "output":
        reason = "its grammar joins after the last layer, and token types come before the first"
    elif config.grammar_table == "dep" and config.grammar != "none":
        reason = "it uses both tags and dependency labels, and a token type holds only one"
    elif _is_sequence_classifier(config) and (obstacle := _unfoldable_classifier(config)):
        reason = obstacle
    elif config.uses_grammar and (config.type_vocab_size != 2 or config.marks_predicate):
        reason = "it needs the token types for more than two plain segments"
    else:
        return ("dependency_ids" if config.grammar_table == "dep" else "grammar_ids") if config.uses_grammar else None
    raise UserError(f"This model cannot become a stock BERT: {reason}. Use --format set or --format onnx.")


@torch.no_grad()
def fold(model: Any) -> Any:
    """Return the stock BERT that computes what `model` does, once the tokenizer puts the tags in the token types.

    It is a stock ELECTRA if the model needs one.
    """
    config, encoder, head = copy(model.config), model.bert, type(model).__name__.removeprefix("Set")
    config.architectures = [head]
    settings = {name: getattr(config, name) for name in _SHAPE}
    tokens, types = encoder.embeddings.word_embeddings.weight, encoder.embeddings.token_type_embeddings.weight
    replaced = {}  # the embeddings' parameters, and what takes their place
    if folded_output(config):
        rows = config.grammar_table_size
        tags = tokens.new_zeros(rows, tokens.shape[1]) if config.grammar == "none" else tokens[:rows]
        if (projection := encoder.grammar_projection) is not None:
            # The projection is linear, so it splits into one term for the token and one for the tag.
            tags = projection(torch.cat([tags, encoder.grammar_table.weight], dim=1))
            replaced[tokens] = tokens @ projection.weight[:, : tokens.shape[1]].T
            settings["tie_word_embeddings"] = False  # an MLM head keeps the matrix as it was
        elif encoder.grammar_table is not None:
            tags = tags + encoder.grammar_table.weight
        replaced[types] = (tags[:, None] + types).flatten(0, 1)
        settings |= {"type_vocab_size": len(replaced[types]), "has_folded_tags": True}
    if config.label_thresholds is not None:
        settings["label_thresholds"] = config.label_thresholds
    roles, weights = model.parameter_roles(), model.state_dict()
    weights = {name: weight for name, weight in weights.items() if roles[name] is not Role.GRAMMAR}
    if hasattr(model, "cls"):  # stock BERT stores the MLM head's bias a second time, under this name
        weights["cls.predictions.bias"] = model.cls.predictions.decoder.bias
    for name, weight in encoder.embeddings.named_parameters("bert.embeddings"):
        weights[name] = replaced.get(weight, weight)
    if _is_sequence_classifier(config) and config.pooling == "mean":
        weights = with_mean_pooling_layer(weights, config, _stock_pooler_act(config))
        settings |= {"num_hidden_layers": config.num_hidden_layers + 1, "has_pooling_layer": True}
    if _needs_electra(config):
        return stock_electra(head, settings | {"embedding_size": config.embedding_width}, weights).eval()
    bert = getattr(transformers, f"Bert{head}")(transformers.BertConfig(**settings))
    bert.load_state_dict(weights)
    return bert.eval()
