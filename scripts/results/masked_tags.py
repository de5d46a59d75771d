"""MLM loss on held-out text, with tags from the whole text and with tags from the masked text.

    python scripts/results/masked_tags.py TEXT_FILE MODEL...

The file has one text a line. The tag of a word depends on its neighbours, so in the first column a visible tag can give
a hidden word away; in the second it cannot. Every model gets the same masks.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from set_lm import SetForMaskedLM
from set_lm.checkpoints.loading import load_model
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.data.examples import LazyExamples
from set_lm.evaluation.likelihood import encode_words, hide, masked_losses
from set_lm.training.config import TrainConfig
from set_lm.training.runtime import Runtime

MASK_RATE, MOST_CHARACTERS = 0.15, 500


def masked_examples(tokenizer, texts):
    """The same masked texts with both kinds of tags, without the few whose other pieces change once masked."""
    words = encode_words(tokenizer, texts)
    is_chosen = np.random.default_rng(0).random(words.token_labels.max() + 1) < MASK_RATE
    is_hidden = is_chosen[words.token_labels] & (words.token_labels >= 0)
    masked, cuts = hide(words, is_hidden, tokenizer.mask_token_id), np.cumsum(words.lengths)[:-1]
    kept, tags = [], []
    for number, (text, ids) in enumerate(zip(texts, np.split(masked.ids, cuts), strict=True)):
        offsets = tokenizer(text, return_offsets_mapping=True, split_special_tokens=True)["offset_mapping"]
        for start, end in np.array(offsets)[ids == tokenizer.mask_token_id][::-1]:
            text = text[:start] + tokenizer.mask_token + text[end:]
        if (again := tokenizer(text))["input_ids"] == ids.tolist():
            kept.append(number)
            tags += again["grammar_ids"]
    masked = masked.picker()(np.array(kept))
    return masked, replace(masked, grammar=np.array(tags))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", nargs="+")
    options, runtime = parser.parse_args(), Runtime(TrainConfig(precision="fp32"), trains=False)
    texts = [line for line in options.text.read_text().splitlines() if 0 < len(line) <= MOST_CHARACTERS]
    both = masked_examples(load_set_tokenizer(options.models[0]), texts)
    count = both[0].label_counts()[0]
    changed = np.mean(both[0].grammar != both[1].grammar)
    print(
        f"{len(both[0]):,} of {len(texts):,} texts, {count:,} hidden pieces; masking changes {changed:.1%} of the tags"
    )
    print(f"{'model':40} {'whole text':>12} {'masked text':>12}")
    for name in options.models:
        model = load_model(SetForMaskedLM, name)[0].to(runtime.device)
        losses = (masked_losses(model, LazyExamples(one.lengths, one.picker()), runtime).sum() / count for one in both)
        print(f"{name:40}", *(f"{loss:12.3f}" for loss in losses), flush=True)


if __name__ == "__main__":
    main()
