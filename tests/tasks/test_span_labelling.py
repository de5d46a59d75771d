"""The tags that a span labeller sees, and the cost of one that labels each verb's roles."""

import json

import nltk
import pytest

from set_lm import SetConfig, SetForTokenClassification, SetTokenizer
from set_lm.data.bio.raw_text import with_taggers_words
from set_lm.data.bio.spans import Sentence, parse_brackets
from set_lm.data.bio.windows import encode_sentences
from set_lm.errors import UserError
from set_lm.prediction.output import readable
from set_lm.prediction.predictor import Predictor
from set_lm.tasks import inference
from set_lm.tasks.inference import run_model
from set_lm.text.chars import join
from set_lm.text.tags import PENN_TAGS
from tests.helpers import read_json

QUOTED = [
    'He said "stop the car" and left.',
    "He said “stop the car” and left.",
    '"Stop," he said, "or go ("now")."',
    'stop it," he said.',
    'He said, "Stop it.',
]


@pytest.fixture
def labeller(tokenizer, tmp_path, monkeypatch):
    """Builds a predictor, and a list that collects the examples which its model is given."""

    def build(edit=lambda folder: None, **settings):
        shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
        config = SetConfig(vocab_size=len(tokenizer), id2label={0: "O", 1: "B-X", 2: "I-X"}, **shape, **settings)
        for part in (SetForTokenClassification(config), tokenizer):
            part.save_pretrained(tmp_path)
        edit(tmp_path)
        predictor, seen = Predictor(str(tmp_path)), []
        monkeypatch.setattr(inference, "run_model", lambda *call: seen.append(call[1]) or run_model(*call))
        return predictor, seen

    return build


def words_of(tokenizer, text):
    (words,) = tokenizer.annotator.annotate(*join([text])).sentence_words(text)
    return words


def test_quotes_get_the_same_tags_on_every_path(tokenizer, labeller):
    predictor, seen = labeller()
    for text in QUOTED:
        expected, words = tokenizer(text)["grammar_ids"], words_of(tokenizer, text)
        assert {PENN_TAGS.ids["``"], PENN_TAGS.ids["''"]} & {*expected}
        assert tokenizer(words, is_split_into_words=True)["grammar_ids"] == expected
        raw = with_taggers_words([parse_brackets(text.replace("the car", "[X: the car]"), "")], tokenizer.annotator)
        for sentences in ([Sentence(tuple(words))], raw):
            assert encode_sentences(tokenizer, sentences, 64).grammar.tolist() == expected
        predictor([text])
        assert seen[-1].grammar.tolist() == expected


def test_bracketed_text_is_tagged_as_the_text_without_its_brackets(tokenizer):
    lines = {
        'A [X: 5]" box and a [X: 7 ]" map fell. [Y: Stop] it.': 'A 5" box and a 7" map fell. Stop it.',
        '"[X: Stop]," [Y: Tom] said [to us].': '"Stop," Tom said [to us].',
        "[X: The][Y: dog] ran": "The dog ran",
    }
    raw = with_taggers_words([parse_brackets(line, "") for line in lines], tokenizer.annotator)
    assert [sentence.text for sentence in raw] == list(lines.values())
    expected = [tag for row in tokenizer(["A cat", *lines.values()])["grammar_ids"] for tag in row]
    assert encode_sentences(tokenizer, [Sentence(("A", "cat")), *raw], 64).grammar.tolist() == expected


def test_predict_tells_opening_from_closing_quotes_by_their_spaces(tokenizer, labeller):
    predictor, seen = labeller()
    text = 'A 5" box and a 7" map \u200b fell.'
    predictor(["The dog.", text])
    tags = [tag for tag in seen[0].grammar.tolist() if tag in (PENN_TAGS.ids["``"], PENN_TAGS.ids["''"])]
    assert tags == [PENN_TAGS.ids["''"]] * 2 == [tag for tag in tokenizer(text)["grammar_ids"] if tag in tags]
    with pytest.raises(UserError, match="Leave --top_k out"):
        Predictor(predictor.model.name_or_path, top_k=3)


def test_a_labeller_from_the_first_release_keeps_the_tags_that_it_was_trained_on(tokenizer, labeller, tmp_path):
    def forget_setting(folder):
        settings = read_json(folder / "tokenizer_config.json")
        del settings["rewrites_quotes"]
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))

    predictor, seen = labeller(forget_setting)
    predictor(QUOTED[:1])
    as_written = {PENN_TAGS.ids[tag] for _, tag in nltk.pos_tag(words_of(tokenizer, QUOTED[0]))}
    assert {*seen[0].grammar[1:-1].tolist()} == as_written and PENN_TAGS.ids["``"] not in as_written
    predictor.tokenizer.save_pretrained(tmp_path / "again")
    assert not SetTokenizer.from_pretrained(tmp_path / "again").rewrites_quotes


def test_frames_cost_no_more_for_each_verb_in_a_longer_text(labeller):
    predictor, seen = labeller(marks_predicate=True, max_position_embeddings=256)
    phrase, costs = "the dog found a box and ", []
    for repeats in (60, 180):
        seen.clear()
        (answer,) = predictor([phrase * repeats])
        starts = [frame["predicate"]["start"] for frame in answer["frames"]]
        assert starts == [8 + number * len(phrase) for number in range(repeats)] and answer["truncated"]
        assert all(answer["text"][s["start"] : s["end"]] == s["text"] for f in answer["frames"] for s in f["spans"])
        costs.append(
            (sum(len(examples.ids) for examples in seen), max(map(len, readable(answer, predictor.task).splitlines())))
        )
    assert costs[1][0] < 3.1 * costs[0][0] and costs[1][1] < 1.5 * costs[0][1]
    marked = seen[0].ids[seen[0].segments == 1]
    assert set(predictor.tokenizer.convert_ids_to_tokens(marked)) == {"found"}
    assert "truncated" not in predictor([phrase * 40])[0]
