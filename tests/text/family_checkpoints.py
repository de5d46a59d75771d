"""Tiny checkpoints of BERT's family, with the few settings that the published ones have."""

import json

import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from tests import made_up
from tests.model.test_families import save_stock

_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_TEXTS = [*made_up.sentences(200), "didn't  gonna \"so\", 1,000... “naïve” — (ok)?!   \t 's"] * 2


def byte_pairs(add_prefix_space=False):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    options = {"special_tokens": _SPECIAL, "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    backend.train_from_iterator(_TEXTS, trainers.BpeTrainer(vocab_size=500, show_progress=False, **options))
    return transformers.RobertaTokenizer(
        backend.get_vocab(),
        list(map(tuple, json.loads(backend.to_str())["model"]["merges"])),
        add_prefix_space=add_prefix_space,
    ).backend_tokenizer


def unigram(spare_pieces=0):
    """`spare_pieces` come before the real ones, which gives those high ids."""
    words = sorted({word.strip(".") for text in _TEXTS for word in text.split()})
    pieces = [*_SPECIAL, *(f"§{number}" for number in range(spare_pieces)), "▁", *sorted(set("".join(words) + "."))]
    pieces += [f"▁{word}" for word in words if word != "gonna"] + ["▁gon", "na"]
    backend = transformers.XLMRobertaTokenizer([(piece, -1.0) for piece in pieces]).backend_tokenizer
    backend.normalizer = normalizers.NFKC()
    return backend


def wordpiece():
    return transformers.BertTokenizer(vocab=made_up.vocabulary()).backend_tokenizer


_TOKENIZERS = {"RoBERTa": byte_pairs, "XLM-R, untied": unigram}


def save_checkpoint(family, head, folder, backend=None):
    """Returns the stock model, and the `tokenizers.Tokenizer` whose ids every path must give."""
    backend = backend or _TOKENIZERS.get(family, wordpiece)()
    stock = save_stock(family, head, folder, vocab_size=backend.get_vocab_size(), max_position_embeddings=258)
    backend.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 256}))
    return stock, backend
