# The protocol of Jinrui Zhang's paper on syntactic features in BERT fine-tuning (see docs/papers.md).
# Here the baseline gets the same learning rate as the variants; in the paper it had half of theirs.
split_seed: 42
later_pieces: same
grammar_init: random
tagger: spacy
dropout: 0.1
train: {recipe: plain, batch_size: 32, epochs: 10, lr: 2.0e-5, grammar_lr: 1.0e-4, warmup: 0.2, decay: 1.0}
