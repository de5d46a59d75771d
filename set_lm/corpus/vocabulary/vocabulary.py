"""`set-lm vocabulary`: from sources to word counts to a tokenizer's folder."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from set_lm.checkpoints.finding import model_folder
from set_lm.checkpoints.saving import save_tokenizer
from set_lm.checkpoints.tokenizers import load_saved_tokenizer
from set_lm.errors import UserError, first_difference
from set_lm.progress import explained, say
from set_lm.storage.files import atomic, digest_of, make_folder
from set_lm.storage.records import Record
from set_lm.text.bert_rules import splits_like_bert

from ..config import PrepareConfig, SourceOptions
from ..sources import Source, open_source, require_options_apply
from .config import VocabularyConfig
from .counting import count_words
from .origin import ORIGIN, origin_of
from .wordpiece import RESERVED, extended_pieces, new_pieces, tokens_per_word, wordpiece_model

RECORD = "vocabulary.json"
_BERTS = {False: "google-bert/bert-base-uncased", True: "google-bert/bert-base-cased"}  # by --cased
_POSITIONS = 512


class _VocabularyRecord(Record):
    FORMAT, KIND = 1, "vocabulary"

    recipe: dict[str, Any]
    size: int
    words: int
    tokens_per_word: float


def build_vocabulary(config: VocabularyConfig) -> dict[str, Any]:
    """Return the record in `vocabulary.json`, which has the `size`, the number of `words` and `tokens_per_word`."""
    out = Path(config.out).expanduser().resolve()
    if out.exists() and not (out / RECORD).exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{config.out} holds other files. Choose a new or empty folder for --out.")
    make_folder(out.parent)
    sources = _open_sources(config)
    tokenizer = _tokenizer_to_extend(config.extend, config.size) if config.extend else _empty_tokenizer(config.cased)
    backend = tokenizer.backend_tokenizer
    base = [backend.id_to_token(row) for row in range(len(tokenizer))]
    recipe: dict[str, Any] = {"size": config.size, "cased": config.cased, "extend": config.extend and digest_of(base)}
    recipe |= {f"source {number}": source.record for number, source in enumerate(sources, start=1)}
    if (out / RECORD).exists():
        record = _VocabularyRecord.read(out / RECORD)
        if change := first_difference(record["recipe"], json.loads(json.dumps(recipe))):
            raise UserError(f"{config.out} holds a vocabulary made another way: {change}. Choose another --out.")
        return record

    say(f"{sources[0].name}: {sources[0].description()}")
    if not (words := count_words(sources, backend)):
        raise UserError(f"There are no words in {', '.join(config.sources)}.")
    before = {"tokens_per_word_before": tokens_per_word(words, backend.model)} if config.extend else {}
    with explained("Choosing the pieces"):
        if config.extend:
            pieces = extended_pieces(words, config.size, base, tokenizer.unk_token)
        else:
            pieces = new_pieces(words, config.size, config.cased)
    if len(pieces) < config.size:
        say(f"The vocabulary has {len(pieces):,} pieces and not {config.size:,}, as no others occur twice in the text.")
    backend.model = wordpiece_model(pieces, tokenizer.unk_token)
    figures = {"size": len(pieces), "words": words.total(), "tokens_per_word": tokens_per_word(words, backend.model)}
    with atomic(out) as folder:
        save_tokenizer(tokenizer, folder)
        _VocabularyRecord.write(folder / RECORD, figures | before | {"recipe": recipe})
    return _VocabularyRecord.read(out / RECORD)


def _open_sources(config: VocabularyConfig) -> list[Source]:
    options = {field.name: getattr(config, field.name) for field in fields(SourceOptions)}
    as_in_prepare = PrepareConfig(sources=config.sources, out=config.out, **options)
    sources = [open_source(name, as_in_prepare) for name in config.sources]
    require_options_apply(config, sources)
    return sources


def _empty_tokenizer(cased: bool) -> Any:
    from transformers import BertTokenizer

    # Many languages tell words apart by their accents, so we keep them, unlike the uncased BERT.
    settings = {"do_lower_case": not cased, "strip_accents": False, "model_max_length": _POSITIONS}
    tokenizer = BertTokenizer(vocab={piece: row for row, piece in enumerate(RESERVED)}, **settings)
    tokenizer.init_kwargs[ORIGIN] = _BERTS[cased]
    return tokenizer


def _tokenizer_to_extend(name: str, size: int) -> Any:
    tokenizer = load_saved_tokenizer(name)
    backend = tokenizer.backend_tokenizer
    if not splits_like_bert(json.loads(backend.to_str())):
        raise UserError(
            f"Only a WordPiece vocabulary with BERT's rules can be extended, and {name} has another kind. "
            "Leave --extend out to train a new one."
        )
    if backend.get_vocab_size(with_added_tokens=False) != len(tokenizer):
        raise UserError(
            f"{name} has added tokens after its WordPiece vocabulary, whose ids the new pieces would take. "
            "Leave --extend out to train a new one."
        )
    if size <= len(tokenizer):
        raise UserError(
            f"--size counts all pieces, and {name} has {len(tokenizer):,} already. "
            f"To add {size:,} pieces, give --size {len(tokenizer) + size}."
        )
    local, earlier_origin = Path(name).expanduser(), origin_of(model_folder(name, with_weights=False))
    tokenizer.init_kwargs[ORIGIN] = earlier_origin or (str(local.resolve()) if local.exists() else name)
    return tokenizer
