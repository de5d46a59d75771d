"""The model as it is before the first step."""

import numpy as np
import torch
from torch import Tensor

from set_lm.corpus.shards import Corpus
from set_lm.model.config import SetConfig
from set_lm.model.encoder import SetModel
from set_lm.model.heads import SetForPreTraining
from set_lm.support.errors import UserError
from set_lm.support.models import load_tokenizer
from set_lm.text.tags import TAG_TOKENS
from set_lm.text.tokenizer import SetTokenizer
from set_lm.training.loading import load_config, load_model

from .config import ModelConfig


def project(embeddings: Tensor, width: int) -> Tensor:
    """Keep the `width` principal components, scaled to the spread of the originals."""
    if embeddings.shape[1] == width:
        return embeddings
    centred = (embeddings - embeddings.mean(0)).double()
    components = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :width]
    components *= components.gather(0, components.abs().argmax(0, keepdim=True)).sign()  # LAPACKs differ in sign
    projected = (centred @ components).float()
    return projected * embeddings.std() / projected.std()


def _require_vocabulary(name: str, tokenizer: SetTokenizer, corpus: Corpus) -> None:
    theirs = load_tokenizer(name, with_tags=False)
    if theirs.get_vocab() != tokenizer.get_vocab():
        raise UserError(
            f"The shards in {corpus.folder} come from another tokenizer ({corpus.manifest['tokenizer']['name']}) "
            f"than that of {name}. Prepare the corpus with --tokenizer {name}."
        )


@torch.no_grad()
def starting_model(
    config: ModelConfig, corpus: Corpus, tokenizer: SetTokenizer, sample: np.ndarray, is_resuming: bool
) -> SetForPreTraining:
    """`sample` holds training tokens, for their frequencies. A resumed run needs only the shape."""
    settings = {"hidden_dropout_prob": config.dropout, "attention_probs_dropout_prob": config.dropout}
    settings |= {"grammar": config.grammar, "mask_token_id": tokenizer.mask_token_id}
    tag_rows = list(TAG_TOKENS)
    if config.continue_from:
        _require_vocabulary(config.continue_from, tokenizer, corpus)
        had_grammar = load_config(config.continue_from).grammar != "none"
        model, new_weights = load_model(SetForPreTraining, config.continue_from, **settings)
        if not had_grammar:  # so that the encoder starts by computing what it did
            model.get_input_embeddings().weight[tag_rows] = 0
        has_new_head = any(name.startswith("cls.predictions.transform") for name in new_weights)
    else:
        shape = {"hidden_size": config.width, "intermediate_size": 4 * config.width, "vocab_size": len(tokenizer)}
        shape |= {"num_hidden_layers": config.layers, "num_attention_heads": config.heads}
        model = SetForPreTraining(SetConfig(**shape, **settings, pad_token_id=tokenizer.pad_token_id))
        has_new_head = True
        if config.embeddings_from and not is_resuming:
            weight = model.get_input_embeddings().weight
            random_tags = weight[tag_rows]  # BERT's unused rows are all but identical
            weight.copy_(_pretrained_embeddings(config, corpus, tokenizer))
            weight[tag_rows] = random_tags
    if config.unigram_bias and has_new_head:
        counts = torch.from_numpy(np.bincount(sample, minlength=model.config.vocab_size)) + 0.5
        model.cls.predictions.bias.copy_((counts / counts.sum()).log())
    return model


def _pretrained_embeddings(config: ModelConfig, corpus: Corpus, tokenizer: SetTokenizer) -> Tensor:
    name = corpus.manifest["tokenizer"]["name"] if config.embeddings_from == "corpus" else config.embeddings_from
    advice = "Name another checkpoint with --model.embeddings_from, or pass null for a random start."
    try:
        source, _ = load_model(SetModel, name)
    except UserError as error:
        raise UserError(f"The model starts from the embeddings of {name}. {error} {advice}") from error
    _require_vocabulary(name, tokenizer, corpus)
    embeddings = source.get_input_embeddings().weight[: len(tokenizer)]
    if embeddings.shape[1] < config.width:
        raise UserError(f"{name} is narrower than --model.width {config.width}. {advice}")
    return project(embeddings, config.width)
