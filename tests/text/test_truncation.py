import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from set_lm.checkpoints.tokenizers import load_tokenizer
from set_lm.data.encoding import encode_texts
from set_lm.text.truncation import with_linear_truncation
from tests.text.own_tokenizers import save_checkpoint

words = st.lists(st.sampled_from(["a", "good", "dog", "dropped", "xyz", "[SEP]", "<s>", "river"]), max_size=25)
options = st.fixed_dictionaries(
    {
        "max_length": st.integers(7, 20),
        "padding": st.sampled_from([False, True, "max_length"]),
        "padding_side": st.sampled_from(["left", "right"]),
        **dict.fromkeys(("add_special_tokens", "split_special_tokens", "is_split_into_words"), st.booleans()),
    }
)


@pytest.fixture(scope="module", params=["bert", "unigram", "byte pairs", "other normalizer"])
def stock(request, bert, tmp_path_factory):
    folder = bert if request.param == "bert" else tmp_path_factory.mktemp("own")
    if request.param != "bert":
        save_checkpoint(request.param, folder)
    return load_tokenizer(str(folder), with_tags=False)


@settings(max_examples=150)
@given(st.lists(st.tuples(words, words), min_size=1, max_size=3), options, st.sampled_from(["left", "right"]))
def test_pairs_are_cut_exactly_as_the_library_cuts_them(stock, pairs, options, side):
    stock.truncation_side = side
    sides = [
        [text if options["is_split_into_words"] else " ".join(text) for text in texts]
        for texts in zip(*pairs, strict=True)
    ]

    def encoded(tokenizer):
        encodings = tokenizer(*sides, truncation=True, **options).encodings
        fields = ("ids", "type_ids", "attention_mask", "offsets", "word_ids", "sequence_ids", "special_tokens_mask")
        return [[bool(one.overflowing), *(getattr(one, field) for field in fields)] for one in encodings]

    assert encoded(with_linear_truncation(stock)) == encoded(stock)


def test_a_long_pair_does_not_combine_all_its_windows(bert, tokenizer, monkeypatch):
    """Each combination is a whole encoding in memory. The library alone would build about 10,000 here."""
    pair = ("The dog found a box. " * 120, "A cat opened it. " * 120)
    output = tokenizer(*pair, truncation=True, max_length=16)
    assert 0 < len(output.encodings[0].overflowing) < 20
    assert output["grammar_ids"][1:7] == tokenizer(pair[0], verbose=False)["grammar_ids"][1:7]

    plain, windows = load_tokenizer(str(bert), with_tags=False), []
    convert = plain._convert_encoding
    monkeypatch.setattr(
        plain,
        "_convert_encoding",
        lambda encoding, **k: windows.append(len(encoding.overflowing)) or convert(encoding, **k),
    )
    examples, was_cut = encode_texts(plain, [pair, ("A dog.", "A cat.")], 16)
    assert examples.ids[:16].tolist() == output["input_ids"] and was_cut.tolist() == [True, False]
    assert max(windows) < 20
