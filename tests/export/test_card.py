import pytest
import transformers

from set_lm import SetConfig
from set_lm.export.card import Score, Scores, model_card
from set_lm.tasks.classification import Classification

SCORES = Scores([Score("validation", "mlm_loss", 3.9876, [], {}), Score("test", "accuracy", 0.8361, [], {})], [])


def card_of(tokenizer, form="set", start="random weights", grammar="none"):
    config = SetConfig(grammar=grammar, history=[{"start": start}])
    return model_card(config, tokenizer, Classification.usage, form, "name", SCORES)


@pytest.mark.parametrize(("form", "runtime"), [("set", "torch"), ("bert", "torch"), ("onnx", "onnxruntime")])
def test_only_a_tokenizer_with_a_tagger_needs_numba_and_nltk(bert, tokenizer, form, runtime):
    plain = card_of(transformers.BertTokenizer.from_pretrained(bert), form)
    assert "# An encoder" in plain and f"pip install transformers {runtime}\n" in plain and "NLTK" not in plain
    tagged = card_of(tokenizer, form, grammar="pos")
    assert "# A grammar-aware encoder" in tagged and f"pip install transformers {runtime} numba nltk\n" in tagged
    assert "MIT License" in tagged and "states no licence" in tagged and "spacy" not in tagged.lower()


def test_a_tokenizer_that_uses_spacy_asks_for_its_model(tokenizer, monkeypatch):
    monkeypatch.setattr(tokenizer, "spacy_model", "en_core_web_sm")
    assert "nltk spacy\npython -m spacy download en_core_web_sm\n" in card_of(tokenizer)


def test_scores_are_in_percent_and_losses_are_not(tokenizer):
    card = card_of(tokenizer)
    assert "| mlm_loss | 3.988 |  |" in card and "| accuracy | 83.6% |  |" in card


@pytest.mark.parametrize(
    ("start", "terms"),
    [
        (
            "the embeddings of google-bert/bert-base-uncased",
            "embeddings come from google-bert/bert-base-uncased, under",
        ),
        ("someone/model", "weights come from someone/model, whose terms apply"),
        ("a local model", "a checkpoint that this card cannot name"),
    ],
)
def test_the_card_states_only_the_terms_that_are_known(tokenizer, start, terms):
    assert terms in card_of(tokenizer, start=start)
