"""A saved tokenizer without transformers, which takes seconds to import. ONNX exports are run with it."""

from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Encoding, Tokenizer

from set_lm.errors import damage_reported
from set_lm.storage.files import read_record
from set_lm.text.alignment import TagAligner
from set_lm.text.annotator import Annotator, AnnotatorSettings
from set_lm.text.annotators import annotator_class
from set_lm.text.parameters import parameters_from_nltk
from set_lm.text.saved_files import NOT_FOR_STOCK_TOKENIZERS, TAGGER_FILE, belongs_to_span_labeller
from set_lm.text.tagged_text import TaggedText
from set_lm.text.tags import PENN_TAGS, TagSet
from set_lm.text.template import Template
from set_lm.text.truncation import LinearBackend


class _Encoded(dict[str, list]):
    encodings: list[Encoding]


class BareTokenizer:
    """The members of `SetTokenizer` that encoding uses. It never pads, and "[SEP]" in a text is ordinary text."""

    tagged = staticmethod(TaggedText.of)

    def __init__(self, folder: Path, with_tags: bool) -> None:
        saved = read_record(folder / "tokenizer_config.json")
        backend = self.backend_tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True
        self._tagger_file, self.gives_tags, self._max_length = folder / TAGGER_FILE, with_tags, None
        self._truncation_side = saved.get("truncation_side", "right").removesuffix(NOT_FOR_STOCK_TOKENIZERS)
        self.model_max_length, self.unk_token = saved["model_max_length"], saved.get("unk_token")
        self.cls_token_id, self.sep_token_id, self.pad_token_id, self.mask_token_id = (
            backend.token_to_id(saved.get(f"{role}_token") or "") for role in ("cls", "sep", "pad", "mask")
        )
        self.all_special_tokens = [
            token.content for token in backend.get_added_tokens_decoder().values() if token.special
        ]
        self.own_rules = saved.get("own_rules", saved["tokenizer_class"] != "BertTokenizer" and "tagger" not in saved)
        has_token_types = not self.own_rules or "token_type_ids" in saved.get("model_input_names", ())
        self.marks_segments = saved.get("marks_segments", has_token_types)
        self.tagger, self.spacy_model = saved.get("tagger", "nltk"), saved.get("spacy_model")
        self.tag_set = TagSet(saved["tag_ids"]) if saved.get("tag_ids") else PENN_TAGS
        self._dependencies = saved.get("dependencies", False)
        is_old_labeller = "tagger" in saved and belongs_to_span_labeller(str(self._tagger_file))
        self.rewrites_quotes = saved.get("rewrites_quotes", not is_old_labeller)

    @cached_property
    def annotator(self) -> Annotator:
        """A span labeller without tags was exported without a tagger, and finds its words with NLTK's data."""
        is_saved = self.gives_tags or self._tagger_file.exists()
        parameters = self._tagger_file.read_bytes() if is_saved else parameters_from_nltk()
        settings = AnnotatorSettings(
            self.tagger, self.tag_set, parameters, self._dependencies, self.spacy_model, self.rewrites_quotes
        )
        return annotator_class(self.tagger, self._dependencies)(settings)

    @cached_property
    def _aligner(self) -> TagAligner:
        return TagAligner(self)

    @cached_property
    def ids_around_text(self) -> tuple[list[int], list[int]]:
        return Template.of(self, texts=1).around_text

    def tokenize(self, text: str) -> list[str]:
        return self.backend_tokenizer.encode(text, add_special_tokens=False).tokens

    def __call__(
        self,
        *sides: list,
        max_length: int | None = None,
        is_split_into_words: bool = False,
        add_special_tokens: bool = True,
        with_tags: bool = True,
        **_: Any,
    ) -> _Encoded:
        """Encode a list of texts, or two lists that make pairs. They are truncated if there is a `max_length`."""
        self._truncate_at(max_length)
        examples = list(zip(*sides, strict=True))
        inputs = examples if len(sides) > 1 else sides[0]
        output = _Encoded()
        output.encodings = LinearBackend(self.backend_tokenizer).encode_batch(
            inputs, add_special_tokens, is_split_into_words
        )
        output["input_ids"] = [one.ids for one in output.encodings]
        output["token_type_ids"] = [one.type_ids if self.marks_segments else [0] * len(one) for one in output.encodings]
        if with_tags and self.gives_tags:
            output |= self._aligner.piece_tags(self.annotator, output, examples, is_split_into_words, False)
        return output

    def _truncate_at(self, max_length: Any) -> None:
        """The setting is changed only if it differs, since that fails while another thread is encoding."""
        if max_length != self._max_length:
            self.backend_tokenizer.no_truncation()
            if max_length:
                self.backend_tokenizer.enable_truncation(max_length, direction=self._truncation_side)
            self._max_length = max_length


def load_bare_tokenizer(folder: Path, with_tags: bool, needs_words: bool) -> Any:
    with damage_reported(f"Cannot load the tokenizer of {folder}"):
        tokenizer = BareTokenizer(folder, with_tags)
        if with_tags or needs_words:
            _ = tokenizer.annotator  # so that a damaged file, or another version of spaCy's model, is reported here
    return tokenizer
