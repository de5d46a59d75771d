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
from set_lm.checkpoints.tokenizers import load_tokenizer, same_ids
from set_lm.corpus.shards import Corpus
from set_lm.errors import UserError
from set_lm.model.config import SetConfig
from set_lm.model.encoder import Embeddings, SetModel
from set_lm.model.heads import SetForPreTraining
from set_lm.text.tokenizer import SetTokenizer

from .config import ModelConfig

_HUB_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
# The scales of the tuned start. Token vectors get about this norm at any width, which suits the tied output layer.
# Position vectors get this share of the tokens' standard deviation, and each query weight's row gets this norm.
_TOKEN_LENGTH, _POSITION_SHARE, _QUERY_LENGTH = 2.0, 0.7, 0.6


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
    settings |= {"grammar": config.grammar, "mask_token_id": tokenizer.mask_token_id}
    tag_rows = list(tokenizer.tag_set.tokens)
    if config.continue_from:
        if not is_resuming:  # the first release compared only vocabularies, and the runs that it started go on
            _require_same_ids(config.continue_from, tokenizer, corpus)
        settings["grammar_table"] = "none"
        model, new_weights = load_for_new_task(SetForPreTraining, config.continue_from, **settings)
        if load_config(config.continue_from).grammar == "none":  # tags then have no effect at first
            model.get_input_embeddings().weight[tag_rows] = 0
        has_new_head = lacks_mlm_head(model, new_weights)
    else:
        settings |= {"hidden_size": config.width, "intermediate_size": 4 * config.width, "vocab_size": len(tokenizer)}
        settings |= {"num_hidden_layers": config.layers, "num_attention_heads": config.heads}
        model, has_new_head = SetForPreTraining(SetConfig(**settings, pad_token_id=tokenizer.pad_token_id)), True
        if (source := embeddings_source(config, corpus)) and not is_resuming:
            embeddings = _pretrained_embeddings(source, config.width, corpus, tokenizer)
            _start_from_embeddings(model.bert, embeddings, config.start, tag_rows)
    if config.start == "tuned" and has_new_head:
        counts = torch.from_numpy(np.bincount(sample, minlength=model.config.vocab_size)) + 0.5
        model.cls.predictions.decoder.bias.copy_((counts / counts.sum()).log())
    return model


def _start_from_embeddings(encoder: SetModel, source: Embeddings, start: str, tag_rows: list[int]) -> None:
    tokens, positions = encoder.embeddings.word_embeddings.weight, encoder.embeddings.position_embeddings.weight
    width, random_tags = tokens.shape[1], tokens[tag_rows]  # BERT's unused rows are nearly identical
    tokens.copy_(project(source.word_embeddings.weight[: len(tokens)], width))
    tokens[tag_rows] = random_tags
    if start == "paper":
        return
    tokens *= _TOKEN_LENGTH / width**0.5 / tokens.std()
    # A random rotation keeps the leading components of the positions and of the tokens on different axes.
    theirs = source.position_embeddings.weight[: len(positions)]
    rotated = project(theirs - theirs.mean(0), width) @ torch.linalg.qr(torch.randn(width, width)).Q
    positions[: len(rotated)] = rotated * _POSITION_SHARE * tokens.std() / rotated.std()
    # With equal query and key weights, a token attends to similar vectors, which include its neighbours' positions.
    for layer in encoder.encoder["layer"]:
        attention = layer.attention["self"]
        attention.key.weight.copy_(attention.query.weight.normal_(0, _QUERY_LENGTH / width**0.5))


def _require_same_ids(name: str, tokenizer: SetTokenizer, corpus: Corpus) -> None:
    if not same_ids(load_tokenizer(name, with_tags=False), tokenizer):
        raise UserError(
            f"The shards in {corpus.folder} come from another tokenizer ({corpus.manifest['tokenizer']['name']}) "
            f"than that of {name}. Prepare the corpus with --tokenizer {name}."
        )


def embeddings_source(config: ModelConfig, corpus: Corpus) -> str | None:
    """The checkpoint whose embeddings the model starts from, or None for a random start."""
    return corpus.manifest["tokenizer"]["name"] if config.embeddings_from == "corpus" else config.embeddings_from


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


def _pretrained_embeddings(name: str, width: int, corpus: Corpus, tokenizer: SetTokenizer) -> Embeddings:
    advice = "Name another checkpoint with --model.embeddings_from, or pass null for a random start."
    try:
        source, _ = load_model(SetModel, name, num_hidden_layers=0)
    except UserError as error:
        raise UserError(f"The model starts from the embeddings of {name}. {error} {advice}") from error
    _require_same_ids(name, tokenizer, corpus)
    if source.config.hidden_size < width:
        raise UserError(f"{name} is narrower than --model.width {width}. {advice}")
    return source.embeddings
