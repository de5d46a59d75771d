"""`SetTokenizer`: a BERT checkpoint's tokenizer, plus the grammar id of every piece."""

import hashlib
import json
import re
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from transformers import BatchEncoding, BertTokenizer, TokenizersBackend

from .annotator import Annotation, Annotator
from .chars import join, straighten, without_surrogates
from .collator import MaskingCollator
from .parameters import parameters_from_nltk
from .rules import OWN_RULES, joins_like_bert, read_settings, settings_for_own_rules, splits_like_bert
from .spacy_labels import SpacyLabeller, installed_spacy_model
from .tags import MASK_TAG_ID, NONE_TAG_ID, TAG_TOKENS
from .truncation import with_linear_truncation

TAGGER_FILE = "tagger.json"
_TAG_OUTPUTS = ("grammar_ids", "dependency_ids")
# A stock tokenizer would load our files and give no tags. This suffix on a saved setting stops it.
NOT_FOR_STOCK_TOKENIZERS = " (this tokenizer needs set-lm, or AutoTokenizer with trust_remote_code=True)"
_TAG_TOKEN_IDS = {token: row for row, token in TAG_TOKENS.items()}
# What a SetTokenizer saves beside the settings of the tokenizer that it was made from.
SET_SETTINGS = ("tagger", "dependencies", "spacy_model", "folds", "rewrites_quotes", "marks_segments", OWN_RULES)

WordTags = dict[str, np.ndarray]  # for each tag output, one id for each word and then FENNONE, for word -1


class SetTokenizer(BertTokenizer):
    """Adds `grammar_ids` to BERT's output: each piece has the tag of the word that holds its first character.

    The tag rows keep their `[unusedN]` names inside WordPiece, where no text can reach them, and are called `FENNN`,
    `FENDT`, ... only when ids and tokens are converted.
    """

    vocab_files_names: ClassVar = {**BertTokenizer.vocab_files_names, "tagger_file": TAGGER_FILE}

    def __init__(
        self,
        tagger_file: str | bytes | None = None,
        tagger: str = "nltk",
        dependencies: bool = False,
        spacy_model: str | None = None,
        folds: str | None = None,
        rewrites_quotes: bool | None = None,
        own_rules: bool = False,
        marks_segments: bool | None = None,
        **kwargs: Any,
    ) -> None:
        """`tagger_file` is the path of a saved `tagger.json`, or its contents.

        With `tagger="spacy"` the tags come from spaCy, and `dependencies` adds spaCy's labels as `dependency_ids`.
        For a stock BERT, `folds` names the one of those outputs that goes into `token_type_ids` instead.
        `rewrites_quotes` shows the tagger a double quote among given words as it would see it in a text.
        With `own_rules`, `tokenizer.json` is used as it is. Such a tokenizer may give no token types, and unless it
        `marks_segments` they are all 0.
        """
        if tagger_file is None:
            name = kwargs.get("name_or_path", "This tokenizer")
            raise ValueError(f"{name} has no {TAGGER_FILE}. For a BERT checkpoint, use SetTokenizer.from_bert(name).")
        if tagger not in ("nltk", "spacy"):
            raise ValueError(f"tagger is {tagger!r}; it must be nltk or spacy.")
        uses_spacy = tagger == "spacy" or dependencies
        self.spacy_model = (spacy_model or installed_spacy_model()) if uses_spacy else None
        if rewrites_quotes is None:
            rewrites_quotes = not _belongs_to_span_labeller(tagger_file)
        if marks_segments is None:
            marks_segments = not own_rules or "token_type_ids" in kwargs.get("model_input_names", ())
        self.tagger, self.dependencies, self.folds = tagger, dependencies, folds
        self.rewrites_quotes, self.marks_segments, self.own_rules = rewrites_quotes, marks_segments, own_rules
        kwargs |= {name: getattr(self, name) for name in SET_SETTINGS}
        kwargs["truncation_side"] = kwargs.get("truncation_side", "right").removesuffix(NOT_FOR_STOCK_TOKENIZERS)
        kwargs.pop("model_input_names", None)
        (TokenizersBackend if own_rules else BertTokenizer).__init__(self, **kwargs)
        if folds and "pair" not in self._rules["post_processor"]:
            raise ValueError("its tokenizer.json has no template for token types, so tags cannot be folded into them.")
        self._pad_token_type_id = 2 * NONE_TAG_ID * bool(folds)
        self.tagger_parameters = tagger_file if isinstance(tagger_file, bytes) else Path(tagger_file).read_bytes()
        self.model_input_names = [*BertTokenizer.model_input_names, *_TAG_OUTPUTS[: 0 if folds else 1 + dependencies]]
        self.has_tag_rows = all((self._tokenizer.id_to_token(row) or "").startswith("[unused") for row in TAG_TOKENS)

    @classmethod
    def convert_to_native_format(cls, **kwargs: Any) -> dict[str, Any]:
        """transformers calls this with the paths of the files that it has found."""
        found = kwargs.get("tokenizer_file") or kwargs.get("vocab_file")
        if found and (settings := settings_for_own_rules(Path(found).parent)) is not None:
            kwargs.pop("trust_remote_code", None)
            return settings | kwargs | {OWN_RULES: True}
        return super().convert_to_native_format(**kwargs)

    @classmethod
    def from_bert(cls, name: str | Path, need_tag_rows: bool = True, **kwargs: Any) -> Self:
        """Pair a BERT checkpoint's tokenizer with the tagger from NLTK's data.

        A model whose tags have a table of their own does not `need_tag_rows` in the vocabulary.
        """
        tokenizer = cls.from_pretrained(name, tagger_file=parameters_from_nltk(), **kwargs)
        if need_tag_rows:
            tokenizer.require_tag_rows()
        return tokenizer

    def require_tag_rows(self) -> None:
        if not self.has_tag_rows:
            rows = f"{min(TAG_TOKENS)} to {max(TAG_TOKENS)}"
            raise ValueError(f"SET's tags need rows {rows} of the vocabulary, and here they are not [unused] tokens.")

    @cached_property
    def spacy(self) -> SpacyLabeller:
        assert self.spacy_model is not None
        return SpacyLabeller(self.spacy_model)

    @cached_property
    def annotator(self) -> Annotator:
        return Annotator(self.tagger_parameters)

    @cached_property
    def ids_around_text(self) -> tuple[list[int], list[int]]:
        """The special tokens before a single text and after it. For BERT, those are [CLS] and [SEP]."""
        (probe,) = self("a text", with_tags=False).encodings
        text = [place for place, side in enumerate(probe.sequence_ids) if side is not None]
        return probe.ids[: text[0]], probe.ids[text[-1] + 1 :]

    @property
    def _rules(self) -> dict[str, Any]:
        return json.loads(self._tokenizer.to_str())

    @property
    def has_berts_rules(self) -> bool:
        """Corpora and whole-word masking rely on them."""
        return not self.own_rules or (splits_like_bert(rules := self._rules) and joins_like_bert(rules))

    @property
    def fingerprint(self) -> str:
        """Equal for two tokenizers when they give a corpus the same ids and tags."""
        backend = self._rules
        rules = json.dumps([backend[part] for part in ("normalizer", "pre_tokenizer", "model")], sort_keys=True)
        return hashlib.sha256(rules.encode() + self.tagger_parameters).hexdigest()[:16]

    def masking_collator(self, mask_rate: float = 0.15) -> MaskingCollator:
        """For going on with MLM under `Trainer`. The stock collator leaves a replaced word's tag in sight."""
        if not self.has_berts_rules:
            raise ValueError("Whole-word masking needs BERT's WordPiece rules, and this tokenizer has others.")
        return MaskingCollator(self, mask_rate)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("annotator", "spacy")}

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        if isinstance(ids, int):
            return TAG_TOKENS[ids] if ids in TAG_TOKENS and self.has_tag_rows else self._tokenizer.id_to_token(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return [self.convert_ids_to_tokens(row) for row in map(int, ids) if row not in skipped]

    def _convert_token_to_id_with_added_voc(self, token: str) -> int:
        if token in _TAG_TOKEN_IDS and self.has_tag_rows:
            return _TAG_TOKEN_IDS[token]
        return super()._convert_token_to_id_with_added_voc(token)

    def _encode_plus(
        self, text: Any, text_pair: Any = None, is_split_into_words: bool = False, with_tags: bool = True, **kwargs: Any
    ) -> BatchEncoding:
        return_tensors = kwargs.pop("return_tensors", None)
        depth = 2 if is_split_into_words else 1
        if _depth(text) < depth:
            text, text_pair, is_batch = [text], [text_pair] if text_pair else None, False
        else:
            is_batch = True
        text, text_pair = _encodable(text), _encodable(text_pair)
        stock = self if kwargs.get("return_overflowing_tokens") else with_linear_truncation(self)
        output = BertTokenizer._encode_plus(stock, text, text_pair, is_split_into_words=is_split_into_words, **kwargs)
        if not self.marks_segments and "token_type_ids" in output:
            output["token_type_ids"] = [[0] * len(ids) for ids in output["input_ids"]]

        if with_tags:
            examples = zip(text, text_pair, strict=True) if text_pair is not None else text
            segments = [example if _depth(example) >= depth else (example,) for example in examples]
            owners = output.get("overflow_to_sample_mapping", range(len(segments)))
            tags = self._tag_ids(output, segments, owners, is_split_into_words)
            if self.folds:
                sides = (np.array(one.type_ids) % 2 * self.marks_segments for one in output.encodings)
                rows = zip(tags[self.folds], sides, strict=True)
                tags = {"token_type_ids": [(2 * np.array(row) + side).tolist() for row, side in rows]}
            output.update(tags)

        if not is_batch and return_tensors is None and not kwargs.get("return_overflowing_tokens"):
            output.data = {name: rows[0] if isinstance(rows[0], list) else rows for name, rows in output.items()}
        return output.convert_to_tensors(return_tensors)

    def _tag_ids(self, output: BatchEncoding, examples: list, owners: Any, is_split: bool) -> dict[str, list]:
        """Tag whole texts, before truncation, and look each piece's tag up by its offset or its word's number."""
        segments, first_segments = list(chain.from_iterable(examples)), list(accumulate(map(len, examples), initial=0))
        # Where each segment starts among all words, or in the joined text; then each piece, with -1 for none.
        starts = list(accumulate((len(segment) + (not is_split) for segment in segments), initial=0))
        places = [
            -1 if side is None else starts[first_segments[owner] + side] + (place if is_split else place[0])
            for one, owner in zip(output.encodings, owners, strict=True)
            for side, place in zip(one.sequence_ids, one.word_ids if is_split else one.offsets, strict=True)
        ]
        words = np.array(places, np.int32)
        if is_split:
            word_tags = self.tag_words([list(map(self._hide_special_tokens, segment)) for segment in segments])
        else:
            text, spans = join(segments)
            annotation, word_tags = self.tag_texts(self._hide_special_tokens(text), spans)
            words = annotation.words_at(words)

        special, rows = self._special_tags.get, {}
        for name, tags in word_tags.items():
            piece_tags = iter(tags[words].tolist())  # map stops at the end of each row's ids
            rows[name] = [list(map(special, ids, piece_tags)) for ids in output["input_ids"]]
        return rows

    def tag_texts(self, text: str, spans: np.ndarray) -> tuple[Annotation, WordTags]:
        """The words and tags of each (start, end) span of `text`, as `chars.join` gives them."""
        annotation = self.annotator.annotate(text, spans)
        sentences = annotation.sentence_words(text) if self.spacy_model else []
        return annotation, self._with_spacys_labels(annotation.word_tags, sentences)

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        """The tags of sentences that are already split into words, end to end."""
        tags = self.annotator.tag_words(sentences, self.rewrites_quotes)
        return self._with_spacys_labels(np.append(tags, NONE_TAG_ID), sentences)

    def _with_spacys_labels(self, nltk_tags: np.ndarray, sentences: list[list[str]]) -> WordTags:
        outputs = [nltk_tags]
        if self.spacy_model:
            labelled = self.spacy.label([list(map(straighten, sentence)) for sentence in sentences])
            tags, labels = (np.append(column, NONE_TAG_ID) for column in labelled.T)
            outputs = [tags if self.tagger == "spacy" else nltk_tags, labels][: 1 + self.dependencies]
        return dict(zip(_TAG_OUTPUTS, outputs, strict=False))

    @cached_property
    def _special_tags(self) -> dict[int, int]:
        untagged = dict.fromkeys((self.cls_token_id, self.sep_token_id, self.pad_token_id), NONE_TAG_ID)
        return {**untagged, self.mask_token_id: MASK_TAG_ID}

    @cached_property
    def _special_token_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.all_special_tokens)))

    def _hide_special_tokens(self, text: str) -> str:
        """Show the tagger a special token as one unknown word of the same length, not as brackets around a name."""
        if self._tokenizer.encode_special_tokens:
            return text
        return self._special_token_pattern.sub(lambda token: "x" * len(token[0]), text)

    def _pad(self, encoded_inputs: Any, **kwargs: Any) -> dict[str, Any]:
        padded = super()._pad(encoded_inputs, **kwargs)
        for name in padded.keys() & _TAG_OUTPUTS:
            tags = padded[name]
            padding = [NONE_TAG_ID] * (len(padded["input_ids"]) - len(tags))
            on_left = (kwargs.get("padding_side") or self.padding_side) == "left"
            padded[name] = padding + tags if on_left else tags + padding
        return padded

    def _save_pretrained(
        self, save_directory: str, file_names: tuple[str, ...], filename_prefix: str | None = None, **kwargs: Any
    ) -> tuple[str, ...]:
        path = Path(save_directory, f"{filename_prefix}-{TAGGER_FILE}" if filename_prefix else TAGGER_FILE)
        path.write_bytes(self.tagger_parameters)
        saved = super()._save_pretrained(save_directory, file_names, filename_prefix=filename_prefix, **kwargs)
        settings = json.loads(Path(file_names[0]).read_bytes())
        settings["truncation_side"] = self.truncation_side + NOT_FOR_STOCK_TOKENIZERS
        Path(file_names[0]).write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n")
        if self.folds:  # a runtime that reads tokenizer.json by itself then sends types that the model lacks, and fails
            backend = Path(saved[-1])
            # 0 becomes 9990 and 1 becomes 9991, so our own class can still tell the two texts of a pair apart.
            backend.write_bytes(re.sub(rb'"type_id": ([01])\b', rb'"type_id": 999\1', backend.read_bytes()))
        return (*saved, str(path))


def _belongs_to_span_labeller(tagger_file: str | bytes) -> bool:
    """A labeller whose tokenizer does not state `rewrites_quotes` was trained on the tags of quotes as written."""
    if isinstance(tagger_file, bytes):
        return False
    architectures = read_settings(Path(tagger_file).with_name("config.json")).get("architectures") or ()
    return any(name.endswith("ForTokenClassification") for name in architectures)


def _depth(value: Any) -> int:
    """How many lists or tuples lie around the first string."""
    if not isinstance(value, list | tuple):
        return 0
    return 1 + (_depth(value[0]) if value else 0)


def _encodable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_encodable, value))
    return without_surrogates(value) if isinstance(value, str) else value
