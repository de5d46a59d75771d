"""Tokens per word, and MLM loss per character, which can be compared between vocabularies.

    python scripts/results/loss_per_character.py MODEL... --texts FILE...

The files have a paragraph on each line. Tokens per word are counted on all of them, with words between spaces. For the
loss, every model gets the same sample of short paragraphs, with the same 15% of the words masked whole. The losses of
the masked pieces are added up and divided by the number of characters in those words.
"""

import argparse
from pathlib import Path

import numpy as np

from set_lm import SetForMaskedLM
from set_lm.checkpoints.loading import load_model
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.data.examples import LazyExamples
from set_lm.evaluation.likelihood import encode_words, hide, masked_losses
from set_lm.text.pieces import PieceSplitter
from set_lm.training.config import TrainConfig
from set_lm.training.runtime import Runtime

MASK_RATE, PARAGRAPHS, CHARACTERS = 0.15, 1500, range(100, 400)


def masked_examples(tokenizer, texts):
    """The masked texts, and the number of characters that are hidden. The words do not depend on the vocabulary."""
    words = encode_words(tokenizer, texts)
    is_chosen = np.random.default_rng(0).random(words.token_labels.max() + 1) < MASK_RATE
    is_hidden = is_chosen[words.token_labels] & (words.token_labels >= 0)
    encoded = tokenizer(texts, return_offsets_mapping=True, split_special_tokens=True, with_tags=False)
    characters = np.diff(np.concatenate(encoded["offset_mapping"]))[is_hidden].sum()
    return hide(words, is_hidden, tokenizer.mask_token_id), characters


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--texts", nargs="+", type=Path, required=True)
    options, runtime = parser.parse_args(), Runtime(TrainConfig(), trains=False)
    text = "\n".join(path.read_text("utf-8-sig") for path in options.texts)
    short = [line for line in text.splitlines() if len(line) in CHARACTERS]
    sample, words = short[:: max(len(short) // PARAGRAPHS, 1)], len(text.split())
    print(f"{words:,} words; the loss is on {len(sample):,} paragraphs, on {runtime}")
    for name in options.models:
        tokenizer, model = load_set_tokenizer(name), load_model(SetForMaskedLM, name)[0].to(runtime.device)
        tokens = len(PieceSplitter(tokenizer.backend_tokenizer).split(text)[0])
        examples, characters = masked_examples(tokenizer, sample)
        loss = masked_losses(model, LazyExamples(examples.lengths, examples.picker()), runtime).sum()
        embeddings, parameters = model.get_input_embeddings().weight.numel(), model.num_parameters()
        print(
            f"{name}: {parameters:,} parameters, {embeddings / parameters:.0%} of them token embeddings; "
            f"{tokens / words:.3f} tokens per word; loss {loss / characters:.4f} per character, on {characters:,}",
            flush=True,
        )


if __name__ == "__main__":
    main()
