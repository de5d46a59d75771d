"""`SetTokenizer`: a checkpoint's own tokenizer, plus the grammar id of every piece."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from transformers import BatchEncoding, BertTokenizer, TokenizersBackend

from .alignment import TagAligner
from .annotator import TAG_INPUTS, Annotator, AnnotatorSettings
from .annotators import annotator_class
from .bert_rules import joins_like_bert, splits_like_bert
from .chars import without_surrogates
from .collator import MaskingCollator
from .parameters import parameters_from_nltk
from .rules import ensure_token_type_template, settings_for_own_rules
from .saved_files import (
    NOT_FOR_STOCK_TOKENIZERS,
    OWN_RULES,
    SET_SETTINGS,
    TAGGER_FILE,
    belongs_to_span_labeller,
    make_bare_token_types_fail,
    make_stock_tokenizers_fail,
)
from .tagged_text import TaggedText
from .tags import NONE_TAG_ID, PENN_TAGS, TagSet
from .template import Template
from .truncation import with_linear_truncation


class SetTokenizer(BertTokenizer):
    """Adds `grammar_ids` to BERT's output: each piece has the tag of the word that holds its first character.

    The tag rows keep their `[unusedN]` names inside WordPiece, where no text can reach them, and are called `FENNN`,
    `FENDT`, ... only when ids and tokens are converted.
    """

    vocab_files_names: ClassVar = {**BertTokenizer.vocab_files_names, "tagger_file": TAGGER_FILE}
    gives_tags = True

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
        tag_ids: dict[str, int] | None = None,
        **kwargs: Any,
    ) -> None:
        """The other arguments are those of `BertTokenizer`.

        Args:
            tagger_file: The path of a saved `tagger.json`, or its contents.
            tagger: The annotator that the tags come from: `nltk`, `spacy`, `spacy:MODEL`, `shape` or `given`.
            dependencies: Also give spaCy's dependency labels, as `dependency_ids`.
            spacy_model: The spaCy model that must be installed, as `name==version`. The installed one if unset.
            folds: For a stock BERT: the output, such as `grammar_ids`, that goes into `token_type_ids` instead.
            rewrites_quotes: Tag a double quote among given words as it would be tagged in running text.
            own_rules: Use `tokenizer.json` as it is, because it does not follow BERT's rules.
            marks_segments: Give the second text of a pair token type 1. Otherwise all token types are 0.
            tag_ids: The tag set, as the id of each tag. The Penn Treebank's tags if unset.
        """
        if tagger_file is None:
            name = kwargs.get("name_or_path", "This tokenizer")
            raise ValueError(f"{name} has no {TAGGER_FILE}. For a BERT checkpoint, use SetTokenizer.from_bert(name).")
        installed_model = annotator_class(tagger, dependencies).installed_model(tagger)
        self.spacy_model = installed_model and (spacy_model or installed_model)
        self.tag_set = PENN_TAGS if tag_ids is None else TagSet(tag_ids)
        if rewrites_quotes is None:  # the first release saved no such setting, and its span labellers did not rewrite
            rewrites_quotes = not belongs_to_span_labeller(tagger_file)
        if marks_segments is None:
            marks_segments = not own_rules or "token_type_ids" in kwargs.get("model_input_names", ())
        self.tagger, self.dependencies, self.folds = tagger, dependencies, folds
        self.rewrites_quotes, self.marks_segments, self.own_rules = rewrites_quotes, marks_segments, own_rules
        kwargs |= {name: getattr(self, name) for name in SET_SETTINGS}
        kwargs["truncation_side"] = kwargs.get("truncation_side", "right").removesuffix(NOT_FOR_STOCK_TOKENIZERS)
        kwargs.pop("model_input_names", None)
        self._tag_tokens: dict[int, str] = {}
        self._tag_token_ids: dict[str, int] = {}
        (TokenizersBackend if own_rules else BertTokenizer).__init__(self, **kwargs)
        if folds:
            ensure_token_type_template(self.backend_tokenizer)
        self.tagger_parameters = tagger_file if isinstance(tagger_file, bytes) else Path(tagger_file).read_bytes()
        self.model_input_names = [*BertTokenizer.model_input_names, *TAG_INPUTS[: 0 if folds else 1 + dependencies]]
        rows = map(self.backend_tokenizer.id_to_token, self.tag_set.tokens)
        self.has_tag_rows = all((token or "").startswith("[unused") for token in rows)
        if self.has_tag_rows:
            self._tag_tokens = self.tag_set.tokens
            self._tag_token_ids = {token: row for row, token in self._tag_tokens.items()}

    @classmethod
    def convert_to_native_format(cls, **kwargs: Any) -> dict[str, Any]:
        """transformers calls this with the files that it has found, and passes the result to `__init__`."""
        found = kwargs.get("tokenizer_file") or kwargs.get("vocab_file")
        folder = Path(found).parent if found else Path(kwargs["name_or_path"])
        if (settings := settings_for_own_rules(folder)) is not None:
            kwargs.pop("trust_remote_code", None)
            return settings | kwargs | {OWN_RULES: True}
        return super().convert_to_native_format(**kwargs)

    @classmethod
    def from_bert(cls, name: str | Path, need_tag_rows: bool = True, **kwargs: Any) -> Self:
        """Pair a BERT checkpoint's tokenizer with the tagger from NLTK's data.

        Pass `need_tag_rows=False` for a model that keeps its tags in a table of their own, not in unused rows.
        """
        tokenizer = cls.from_pretrained(name, tagger_file=parameters_from_nltk(), **kwargs)
        if need_tag_rows:
            tokenizer.require_tag_rows()
        return tokenizer

    def require_tag_rows(self) -> None:
        if not self.has_tag_rows:
            rows = f"{min(self.tag_set.tokens)} to {max(self.tag_set.tokens)}"
            raise ValueError(f"SET's tags need rows {rows} of the vocabulary, and here they are not [unused] tokens.")

    @staticmethod
    def tagged(words: Sequence[str], tags: Sequence[str], spaces: Sequence[bool] | None = None) -> TaggedText:
        """A text with its tags, for a model whose tagger is `given`. `spaces` says which words a space follows."""
        return TaggedText.of(words, tags, spaces)

    @property
    def tag_ids(self) -> dict[str, int]:
        return dict(self.tag_set.ids)

    @property
    def pad_token_type_id(self) -> int:
        return 2 * NONE_TAG_ID if self.folds else 0

    def make_annotator(self, dependencies: bool) -> Annotator:
        settings = AnnotatorSettings(
            self.tagger, self.tag_set, self.tagger_parameters, dependencies, self.spacy_model, self.rewrites_quotes
        )
        return annotator_class(self.tagger, dependencies)(settings)

    @cached_property
    def annotator(self) -> Annotator:
        return self.make_annotator(self.dependencies)

    @cached_property
    def _aligner(self) -> TagAligner:
        return TagAligner(self)

    @cached_property
    def ids_around_text(self) -> tuple[list[int], list[int]]:
        """The special tokens before a single text and after it. For BERT, those are [CLS] and [SEP]."""
        return Template.of(self, texts=1).around_text

    @property
    def _rules(self) -> dict[str, Any]:
        return json.loads(self.backend_tokenizer.to_str())

    @property
    def has_berts_rules(self) -> bool:
        """Whether texts are split and joined as BERT does it, which `masking_collator` relies on."""
        return not self.own_rules or (splits_like_bert(rules := self._rules) and joins_like_bert(rules))

    @property
    def fingerprint(self) -> str:
        """Equal for two tokenizers when they give a corpus the same ids and tags."""
        backend = self._rules
        rules = json.dumps([backend[part] for part in ("normalizer", "pre_tokenizer", "model")], sort_keys=True)
        # The default tagger and tag set add nothing, so that the fingerprints in existing corpora stay valid.
        if (self.tagger, self.tag_set) != ("nltk", PENN_TAGS):
            rules += json.dumps([self.tagger, self.spacy_model, self.tag_ids], sort_keys=True)
        if added_words := [token for token in backend["added_tokens"] if not token["special"]]:
            rules += json.dumps(added_words, sort_keys=True)
        return hashlib.sha256(rules.encode() + self.tagger_parameters).hexdigest()[:16]

    def masking_collator(self, mask_rate: float = 0.15) -> MaskingCollator:
        """A collator for masked-word training under `Trainer`. The stock one would reveal a replaced word's tag."""
        if not self.has_berts_rules:
            raise ValueError("Whole-word masking needs BERT's WordPiece rules, and this tokenizer has others.")
        return MaskingCollator(self, mask_rate)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "annotator"}

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        if isinstance(ids, int):
            return self._tag_tokens.get(ids) or self.backend_tokenizer.id_to_token(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return [self.convert_ids_to_tokens(row) for row in map(int, ids) if row not in skipped]

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        if not isinstance(tokens, str):
            return list(map(self.convert_tokens_to_ids, tokens))
        return self._tag_token_ids[tokens] if tokens in self._tag_token_ids else super().convert_tokens_to_ids(tokens)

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
            has_special_tokens = not self.backend_tokenizer.encode_special_tokens
            tags = self._aligner.piece_tags(self.annotator, output, segments, is_split_into_words, has_special_tokens)
            if self.folds:  # the token type becomes 2 * tag + segment
                sides = (np.array(one.type_ids) % 2 * self.marks_segments for one in output.encodings)
                rows = zip(tags[self.folds], sides, strict=True)
                tags = {"token_type_ids": [(2 * np.array(row) + side).tolist() for row, side in rows]}
            output.update(tags)

        if not is_batch and return_tensors is None and not kwargs.get("return_overflowing_tokens"):
            output.data = {name: rows[0] if isinstance(rows[0], list) else rows for name, rows in output.items()}
        return output.convert_to_tensors(return_tensors)

    def _pad(self, encoded_inputs: Any, **kwargs: Any) -> dict[str, Any]:
        padded = super()._pad(encoded_inputs, **kwargs)
        for name in padded.keys() & TAG_INPUTS:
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
        make_stock_tokenizers_fail(Path(file_names[0]), self.truncation_side)
        if self.folds:
            make_bare_token_types_fail(Path(saved[-1]))
        return (*saved, str(path))


def _depth(value: Any) -> int:
    """How deeply the first string is nested in lists or tuples."""
    if not isinstance(value, list | tuple):
        return 0
    return 1 + (_depth(value[0]) if value else 0)


def _encodable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_encodable, value))
    return without_surrogates(value) if isinstance(value, str) else value
