"""What someone who has neither set-lm nor NLTK's data does with our exports. `test_export` runs it as a script."""

import json
import re
import sys
from pathlib import Path

import datasets
import evaluate
import nltk
import pytest
import tokenizers
import torch
import transformers
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer, pipeline

sys.modules["set_lm"] = None
nltk.data.path.clear()
TRUST = {"trust_remote_code": True}
expected = json.loads(Path("expected.json").read_text())
texts = [answer["text"] for answer in expected["classifier"]]


def trainer_for(model, collator, rows):
    arguments = transformers.TrainingArguments(
        "trained", max_steps=2, gradient_accumulation_steps=2, per_device_train_batch_size=2, use_cpu=True
    )
    return transformers.Trainer(
        model, arguments, data_collator=collator, train_dataset=datasets.Dataset.from_dict(rows)
    )


def check_classifier(folder):
    classify = pipeline("text-classification", model=folder, **TRUST)
    for answers in (classify(texts), classify(texts, batch_size=3)):
        for answer, source in zip(answers, expected["classifier"], strict=True):
            assert answer == pytest.approx({"label": source["label"], "score": source["score"]}, abs=1e-5)
    return classify


class Accuracy(evaluate.Metric):
    def _info(self):
        features = datasets.Features(predictions=datasets.Value("int64"), references=datasets.Value("int64"))
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references):
        return {"accuracy": float(predictions == references)}


# Every way of skipping our code is an error.
for folder in ("classifier", "folded"):
    for stock in (transformers.BertTokenizer, AutoTokenizer):
        with pytest.raises(ValueError, match="trust_remote_code"):
            stock.from_pretrained(folder)
    with pytest.raises(ValueError, match="trust_remote_code"):
        pipeline("text-classification", model=folder)
with pytest.raises(ValueError, match="trust_remote_code"):
    AutoModel.from_pretrained("classifier")
with pytest.raises(KeyError, match="set-lm"):
    transformers.BertModel.from_pretrained("classifier")
with pytest.raises(ValueError, match="needs grammar_ids"):
    AutoModel.from_pretrained("classifier", **TRUST)(torch.tensor([[101, 102]]))
bare = tokenizers.Tokenizer.from_file("folded/tokenizer.json").encode("A dog.")
with pytest.raises(IndexError):
    AutoModel.from_pretrained("folded")(torch.tensor([bare.ids]), token_type_ids=torch.tensor([bare.type_ids]))

for card in Path().glob("*/README.md"):
    exec(re.search(r"```python\n(.*?)```", card.read_text(), re.DOTALL)[1])

assert type(check_classifier("folded").model) is transformers.BertForSequenceClassification
classify = check_classifier("classifier")
classify.save_pretrained("again")
check_classifier("again")

numbers = classify.model.config.label2id
labels = [numbers[answer["label"]] for answer in expected["classifier"]]
data = datasets.Dataset.from_dict({"text": texts, "label": labels})
options = {"tokenizer": classify.tokenizer, "metric": Accuracy(keep_in_memory=True), "label_mapping": numbers}
scores = evaluate.evaluator("text-classification").compute(classify.model, data, **options)
assert scores["accuracy"] == 1

masked = [answer["text"] for answer in expected["pretrained"]]
for offers, source in zip(
    pipeline("fill-mask", model="pretrained", **TRUST)(masked, batch_size=2), expected["pretrained"], strict=True
):
    assert [offer["score"] for offer in offers] == pytest.approx(
        [offer["score"] for offer in source["masks"][0]], abs=1e-5
    )

label_spans = pipeline("token-classification", model="spans", aggregation_strategy="first", **TRUST)
for spans, source in zip(label_spans(texts, batch_size=3), expected["spans"], strict=True):
    assert [(s["entity_group"], s["start"], s["end"]) for s in spans] == [
        (s["label"], s["start"], s["end"]) for s in source["spans"]
    ]

extract = pipeline("feature-extraction", model="pretrained", **TRUST)
for vectors, source in zip(extract(texts, batch_size=3), expected["first_vectors"], strict=True):
    assert vectors[0][0] == pytest.approx(source, abs=1e-5)

tokenizer = AutoTokenizer.from_pretrained("pretrained", **TRUST)
rows = dict(tokenizer(texts))
model = AutoModelForSequenceClassification.from_pretrained("pretrained", **TRUST)
trainer = trainer_for(model, transformers.DataCollatorWithPadding(tokenizer), rows | {"label": labels})
assert trainer.train().training_loss == pytest.approx(0.69, abs=0.1)  # not multiplied by the accumulation
assert trainer.predict(trainer.train_dataset).predictions.shape == (len(texts), 2)
collator = transformers.DataCollatorForTokenClassification(label_spans.tokenizer)
assert (
    trainer_for(label_spans.model, collator, rows | {"labels": [[0] * len(ids) for ids in rows["input_ids"]]})
    .train()
    .training_loss
    > 0
)
for collator in (
    tokenizer.masking_collator(),
    transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5),
):
    assert (
        0
        < trainer_for(AutoModelForMaskedLM.from_pretrained("pretrained", **TRUST), collator, rows).train().training_loss
        < 5
    )
print("all worked")
