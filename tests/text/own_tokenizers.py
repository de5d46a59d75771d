"""Tiny BERT checkpoints whose tokenizers are not what `BertTokenizer` would build from their vocabulary."""

import json
import string

import torch
import transformers
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from tests import made_up

_ANGLED = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
_SQUARE = {f"{role}_token": f"[{role.upper()}]" for role in ("cls", "pad", "sep", "unk", "mask")}
_WORDS = sorted({word.strip(".") for text in made_up.sentences(200) for word in text.split()})


def _unigram():
    """As multilingual MiniLM has. Here a piece's offsets also cover the space before it."""
    pieces = [*_ANGLED.values(), "▁", *string.printable[:94], *(f"▁{word}" for word in _WORDS)]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s>:1 $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
    )
    return backend, _ANGLED


def _byte_pairs():
    """No normalizer, no mask token, and no template for token types."""
    merges = [("Ġ", letter) for letter in string.ascii_lowercase]
    special = {role: token for role, token in _ANGLED.items() if role != "mask_token"}
    pieces = [*special.values(), *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    backend = Tokenizer(models.BPE({piece: row for row, piece in enumerate(pieces)}, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return backend, special


def _wordpiece(normalizer):
    vocabulary = made_up.vocabulary()
    vocabulary["The"] = len(vocabulary)
    backend = Tokenizer.from_str(transformers.BertTokenizer(vocab=vocabulary).backend_tokenizer.to_str())
    backend.normalizer = normalizer
    return backend, _SQUARE


def _with_added_tokens():
    backend, special = _wordpiece(normalizers.Replace("dog", "cat"))
    backend.add_tokens(["a good", AddedToken("river", single_word=True)])
    return backend, special


# Each kind, with the class that its settings name.
KINDS = {
    "unigram": (_unigram, "PreTrainedTokenizerFast"),
    "byte pairs": (_byte_pairs, "RobertaTokenizer"),
    "other normalizer": (_with_added_tokens, "BertTokenizer"),
    "cased": (lambda: _wordpiece(normalizers.BertNormalizer(lowercase=False)), "PreTrainedTokenizerFast"),
}


def save_checkpoint(kind, folder):
    """Returns the `tokenizers.Tokenizer` whose ids every path must give."""
    build, name = KINDS[kind]
    backend, special = build()
    backend.add_special_tokens(list(special.values()))
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=backend.get_vocab_size(), **shape)).save_pretrained(
        folder
    )
    backend.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name, **special}))
    return backend
