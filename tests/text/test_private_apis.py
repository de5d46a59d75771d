"""The private hooks of transformers that `SetTokenizer` overrides or uses.

Every export carries that code, so a release of transformers that fails here also breaks existing exports.
"""

import inspect
from pathlib import Path
from unittest.mock import patch

import pytest
from transformers import BertTokenizer

CHANGED = "transformers has changed {}, which set_lm/text/{} relies on."


@pytest.fixture
def stock(bert):
    return BertTokenizer.from_pretrained(bert)


def only_call(owner, name, action):
    """The arguments with which `action` calls a hook."""
    message = CHANGED.format(name, "tokenizer.py")
    assert hasattr(owner, name), message
    with patch.object(owner, name, wraps=getattr(owner, name)) as hook:
        action()
    assert hook.call_count == 1, message
    return hook.call_args


def test_a_whole_batch_goes_through_encode_plus(stock):
    call = only_call(stock, "_encode_plus", lambda: stock(["a", "b"], ["c", "d"], with_tags=False))
    expected = {"text": ["a", "b"], "text_pair": ["c", "d"], "is_split_into_words": False, "with_tags": False}
    assert {name: call.kwargs.get(name) for name in expected} == expected, CHANGED.format(
        "_encode_plus", "tokenizer.py"
    )


def test_each_row_is_padded_by_pad_with_its_unknown_fields(stock):
    rows = [{"input_ids": [101], "grammar_ids": [97]}]
    call = only_call(stock, "_pad", lambda: stock.pad(rows, padding_side="left"))
    is_as_expected = len(call.args) == 1 and "grammar_ids" in call.args[0] and call.kwargs["padding_side"] == "left"
    assert is_as_expected, CHANGED.format("_pad", "tokenizer.py")


def test_save_pretrained_is_given_the_config_first_and_writes_tokenizer_json_last(stock, tmp_path):
    call = only_call(stock, "_save_pretrained", lambda: stock.save_pretrained(tmp_path))
    given = inspect.signature(stock._save_pretrained).bind(*call.args, **call.kwargs).arguments["file_names"]
    names = [Path(given[0]).name, Path(stock._save_pretrained(*call.args, **call.kwargs)[-1]).name]
    assert names == ["tokenizer_config.json", "tokenizer.json"], CHANGED.format("_save_pretrained", "tokenizer.py")


def test_loading_passes_the_found_files_to_convert_to_native_format(bert):
    call = only_call(BertTokenizer, "convert_to_native_format", lambda: BertTokenizer.from_pretrained(bert))
    found = Path(call.kwargs.get("tokenizer_file", ""))
    assert found == bert / "tokenizer.json", CHANGED.format("convert_to_native_format", "tokenizer.py")


def test_encoding_uses_the_backend_in_the_tokenizer_attribute(stock):
    message = CHANGED.format("the attribute _tokenizer", "truncation.py")
    assert vars(stock).get("_tokenizer") is stock.backend_tokenizer, message
    with patch.object(stock, "_tokenizer", wraps=stock.backend_tokenizer, truncation=None, padding=None) as backend:
        stock("a dog")
    assert backend.encode_batch.call_args.kwargs.keys() == {"add_special_tokens", "is_pretokenized"}, message
