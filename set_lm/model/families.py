"""The architectures that have BERT's block under other names, and their settings in our terms."""

from typing import Any

# RoBERTa and its kin count positions from the row after that of the padding token.
ROBERTA_KINDS = ("roberta", "xlm-roberta", "camembert")
FAMILY_KINDS = ("distilbert", "electra", *ROBERTA_KINDS)
SUPPORTED_KINDS = ("set", "bert", *FAMILY_KINDS)
_DISTILBERT_SETTINGS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}


def require_supported(settings: dict[str, Any]) -> None:
    """Refuse a checkpoint that our encoder cannot run, given the contents of its `config.json`."""
    kind = settings.get("model_type", "bert")
    if kind not in SUPPORTED_KINDS:
        raise ValueError(
            f"This {kind} checkpoint is neither SET nor of BERT's family. "
            "Choose a BERT, DistilBERT, RoBERTa, XLM-R, CamemBERT or ELECTRA model."
        )
    if settings.get("position_embedding_type", "absolute") != "absolute" or settings.get("is_decoder"):
        raise ValueError(f"This {kind} checkpoint is not an encoder with absolute positions.")
    if settings.get("has_folded_tags"):
        raise ValueError("This is a stock-BERT export with folded tags. Use its run, or a --format set export.")


def first_position(kind: str, pad_token_id: int) -> int:
    """The row of a stock model's position embeddings that the first token gets."""
    return pad_token_id + 1 if kind in ROBERTA_KINDS else 0


def in_our_terms(stock: dict[str, Any]) -> dict[str, Any]:
    """The settings of the SET model that computes what a model of the family does, given all of that one's."""
    kind, settings = stock["model_type"], dict(stock)
    heads = ["".join(name.partition("For")[1:]) for name in settings.get("architectures") or ()]
    if kind == "distilbert":
        settings = {_DISTILBERT_SETTINGS.get(name, name): value for name, value in settings.items()}
        settings["pooler_act"] = "relu"
        if "ForSequenceClassification" in heads:
            settings["classifier_dropout"] = settings["seq_classif_dropout"]
    elif settings["hidden_act"] != "gelu":  # the others' vocabulary heads ignore that setting
        settings["vocabulary_head_act"] = "gelu"
    if kind == "electra":
        settings["pooler_act"] = "gelu"
        if settings["embedding_size"] == settings["hidden_size"]:
            settings["embedding_size"] = None
    if kind in ROBERTA_KINDS:
        settings["mask_token_id"] = None  # only the tokenizer knows it
    settings["max_position_embeddings"] -= first_position(kind, settings["pad_token_id"])
    settings["type_vocab_size"] = max(settings.get("type_vocab_size", 0), 2)
    # ELECTRA's pretraining head finds replaced tokens, which none of ours does.
    settings["architectures"] = ["Set" + (head if head not in ("", "ForPreTraining") else "Model") for head in heads]
    return settings
