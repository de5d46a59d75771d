"""Builds the model that pretraining starts from, out of BERT's embeddings or out of a whole checkpoint."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from torch import Tensor

from set_lm.checkpoints.loading import (
    file_fingerprints,
    lacks_mlm_head,
    load_config,
    load_for_new_task,
    load_model,
    model_fingerprint,
)
from set_lm.checkpoints.tag_sets import Tagging
from set_lm.checkpoints.tokenizers import load_tokenizer, same_ids
from set_lm.corpus.shards import TOKENIZER, Corpus
from set_lm.corpus.vocabulary.origin import origin_of
from set_lm.errors import UserError
from set_lm.model.config import SetConfig
from set_lm.model.encoder import SetModel
from set_lm.model.heads import SetForPreTraining
from set_lm.text.tags import MASK_TAG_ID, NONE_TAG_ID
from set_lm.text.tokenizer import SetTokenizer

from .config import ModelConfig
from .new_pieces import add_pieces, extends, mean_rows, splits
from .tuned_start import position_width, tune_start

_HUB_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def project(embeddings: Tensor, width: int) -> Tensor:
    """Keep the `width` principal components, scaled to the standard deviation of the originals."""
    if embeddings.shape[1] == width:
        return embeddings
    centred = (embeddings - embeddings.mean(0)).double()
    components = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :width]
    components *= components.gather(0, components.abs().argmax(0, keepdim=True)).sign()  # signs vary between libraries
    projected = (centred @ components).float()
    return projected * embeddings.std() / projected.std()


def with_true_shape(config: ModelConfig) -> ModelConfig:
    """With `continue_from`, take the numbers of layers and heads, and the width, from that checkpoint."""
    if not config.continue_from:
        return config
    shape = load_config(config.continue_from)
    return replace(config, layers=shape.num_hidden_layers, heads=shape.num_attention_heads, width=shape.hidden_size)


@torch.no_grad()
def starting_model(
    config: ModelConfig, corpus: Corpus, tokenizer: SetTokenizer, sample: np.ndarray, is_resuming: bool
) -> SetForPreTraining:
    """Build the model. `sample` gives the tokens' frequencies. A resumed run skips BERT's embeddings."""
    settings: dict[str, Any] = {"hidden_dropout_prob": config.dropout, "attention_probs_dropout_prob": config.dropout}
    settings |= {"mask_token_id": tokenizer.mask_token_id} | _grammar_settings(config, tokenizer)
    if config.continue_from:
        theirs = load_tokenizer(config.continue_from, with_tags=False)
        is_extended = extends(tokenizer, theirs)
        # The first release compared only vocabularies, and the runs that it started go on.
        if not is_resuming and not is_extended:
            _require_same_ids(config.continue_from, theirs, tokenizer, corpus)
        model, new_weights = load_for_new_task(SetForPreTraining, config.continue_from, **settings)
        _carry_over_tags(model.bert, config.continue_from, tokenizer)
        has_new_head = lacks_mlm_head(model, new_weights)
        if is_extended:
            add_pieces(model, tokenizer, theirs)
    else:
        settings |= {"hidden_size": config.width, "intermediate_size": 4 * config.width, "vocab_size": len(tokenizer)}
        settings |= {"num_hidden_layers": config.layers, "num_attention_heads": config.heads}
        model, has_new_head = SetForPreTraining(SetConfig(**settings, pad_token_id=tokenizer.pad_token_id)), True
        if not is_resuming:
            _start_new_encoder(model.bert, config, corpus, tokenizer)
    if config.start == "tuned" and has_new_head:
        counts = torch.from_numpy(np.bincount(sample, minlength=model.config.vocab_size)) + 0.5
        model.cls.predictions.decoder.bias.copy_((counts / counts.sum()).log())
    return model


def _tag_rows(tokenizer: SetTokenizer) -> list[int]:
    """The rows of the word embeddings that hold tags. There are none if the vocabulary has no room for them."""
    return list(tokenizer.tag_set.tokens) if tokenizer.has_tag_rows else []


def _grammar_settings(config: ModelConfig, tokenizer: SetTokenizer) -> dict[str, Any]:
    """Keep the tags in the vocabulary's unused rows, as the paper does, or else add them from a table of their own."""
    if tokenizer.has_tag_rows:
        return {"grammar": config.grammar, "grammar_table": "none"}
    table = {"grammar_table": config.grammar, "grammar_fusion": "add", "grammar_at": "input"}
    return table | {"grammar": "none", "grammar_table_size": max(tokenizer.tag_set.size, SetConfig.grammar_table_size)}


def _carry_over_tags(encoder: SetModel, name: str, tokenizer: SetTokenizer) -> None:
    """A tag keeps the vector that the earlier model `name` has for that name. Any other has no effect at first.

    Its id may have changed, and so may the size of the table, or whether the vocabulary has room for the tags.
    """
    table = encoder.get_input_embeddings() if tokenizer.has_tag_rows else encoder.grammar_table
    if table is None:
        return
    table.weight[list(tokenizer.tag_set.tokens)] = 0
    if (vectors := _learned_tag_vectors(name)) is not None:
        learned, special = Tagging.saved_with(name).tag_set.ids, [MASK_TAG_ID, NONE_TAG_ID]
        rows = {row: learned[tag] for tag, row in tokenizer.tag_set.ids.items() if tag in learned}
        table.weight[[*special, *rows]] = vectors[[*special, *rows.values()]]


def _learned_tag_vectors(name: str) -> Tensor | None:
    """The table that holds a model's tag vectors, or None unless the model adds such vectors to its input."""
    config = load_config(name)
    has_added_table = (config.grammar_table, config.grammar_fusion, config.grammar_at) == ("pos", "add", "input")
    if config.grammar == "none" and not has_added_table:
        return None
    encoder, _ = load_model(SetModel, name, num_hidden_layers=0)
    return (encoder.grammar_table if config.grammar == "none" else encoder.get_input_embeddings()).weight


def _start_new_encoder(encoder: SetModel, config: ModelConfig, corpus: Corpus, tokenizer: SetTokenizer) -> None:
    tokens, tag_rows = encoder.embeddings.word_embeddings.weight, _tag_rows(tokenizer)
    if encoder.grammar_table is not None:
        encoder.grammar_table.weight.normal_(0, encoder.config.initializer_range)
    if source := embeddings_source(config, corpus):
        width = config.width - (position_width(encoder.config) if config.start == "tuned" else 0)
        random_tags = tokens[tag_rows]  # BERT's unused rows are nearly identical
        tokens[:, :width] = project(_pretrained_embeddings(source, config.width, corpus, tokenizer), width)
        tokens[tag_rows] = random_tags
    if config.start == "tuned":
        tune_start(encoder, tag_rows)


def _require_same_ids(name: str, theirs: Any, tokenizer: SetTokenizer, corpus: Corpus) -> None:
    if not same_ids(theirs, tokenizer):
        raise UserError(
            f"The shards in {corpus.folder} come from another tokenizer ({corpus.manifest['tokenizer']['name']}) "
            f"than that of {name}. Prepare the corpus with --tokenizer {name}, or with a vocabulary that extends it."
        )


def embeddings_source(config: ModelConfig, corpus: Corpus) -> str | None:
    """The checkpoint whose embeddings the model starts from, or None for random ones."""
    if config.embeddings_from != "corpus":
        return config.embeddings_from
    return origin_of(corpus.folder / TOKENIZER) or corpus.manifest["tokenizer"]["name"]


def _is_available_offline(name: str) -> bool:
    """Whether a model's weights can be read without a download."""
    if Path(name).expanduser().exists():
        return True
    with suppress(HFValidationError):  # the name is that of a folder that is gone
        return any(isinstance(try_to_load_from_cache(name, file), str) for file in _HUB_WEIGHTS)
    return False


def start_fingerprints(config: ModelConfig, corpus: Corpus, is_resuming: bool) -> dict[str, str]:
    """Fingerprint the model that a run starts from. The result is empty if that is gone: resuming needs none."""
    source = config.continue_from or embeddings_source(config, corpus)
    if source is None or (is_resuming and not _is_available_offline(source)):
        return {}
    with suppress(UserError):  # if the run needs the model, loading it says what is wrong
        return {"weights": model_fingerprint(source), **file_fingerprints(source)}
    return {}


def _pretrained_embeddings(name: str, width: int, corpus: Corpus, tokenizer: SetTokenizer) -> Tensor:
    advice = "Name another checkpoint with --model.embeddings_from, or pass null for random embeddings."
    try:
        source, _ = load_model(SetModel, name, num_hidden_layers=0)
    except UserError as error:
        raise UserError(f"The model starts from the embeddings of {name}. {error} {advice}") from error
    theirs, is_trained = load_tokenizer(name, with_tags=False), origin_of(corpus.folder / TOKENIZER) is not None
    if not is_trained:
        _require_same_ids(name, theirs, tokenizer, corpus)
    if source.config.embedding_width < width:
        raise UserError(f"{name} is narrower than --model.width {width}. {advice}")
    table = source.get_input_embeddings().weight
    return mean_rows(table, splits(tokenizer, theirs)) if is_trained else table[: len(tokenizer)]
