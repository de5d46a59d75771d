import numpy as np
import pytest
import torch
import transformers

from set_lm import SetConfig, SetForSequenceClassification
from set_lm.checkpoints.loading import load_for_new_task
from set_lm.checkpoints.saving import write_weights
from set_lm.data.batches import to_batch
from set_lm.data.examples import Examples
from set_lm.export.fold import fold
from set_lm.export.onnx_graph import write_graph

MASK = torch.arange(20) < torch.tensor([20, 1, 7, 13, 4])[:, None]


def classifier(**settings):
    torch.manual_seed(0)
    shape = {"vocab_size": 2000, "hidden_size": 48, "num_hidden_layers": 2, "intermediate_size": 64, "num_labels": 3}
    model = SetForSequenceClassification(SetConfig(**shape | {"grammar": "none", "pooling": "mean"} | settings))
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=name.endswith("LayerNorm.weight"), std=0.2)
    return model.eval(), torch.randint(104, 2000, MASK.shape)


def test_the_features_are_the_normalized_mean_of_the_real_tokens():
    model, ids = classifier()
    hidden = model.bert(ids, MASK).last_hidden_state
    means = torch.stack([row[is_real].mean(0) for row, is_real in zip(hidden, MASK, strict=True)])
    features = (means - means.mean(1, keepdim=True)) / means.std(1, correction=0, keepdim=True)
    torch.testing.assert_close(model(ids, MASK).logits, model.classifier(features))
    assert model.bert.pooler is None


@pytest.mark.parametrize("settings", [{}, {"pooling": "cls"}, {"classifier_hidden_size": 8}], ids=str)
def test_a_packed_batch_with_its_padding_gives_the_same_logits_and_finite_gradients(settings):
    model, ids = classifier(**settings)
    examples = Examples(MASK.sum(1).numpy(), np.zeros(5, int), ids[MASK].numpy(), np.zeros(int(MASK.sum()), int))
    tokens = to_batch(examples, model.device, 512).tokens
    logits = model.logits(tokens)
    assert len(logits) > 5 and torch.equal(logits, model.classifier(model.features(tokens)))
    torch.testing.assert_close(logits[:5], model(ids, MASK).logits)
    logits[:5].sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("epsilon", [1e-12, 1e-5])
def test_a_stock_bert_with_one_more_layer_pools_by_the_mean(epsilon, tmp_path):
    model, ids = classifier(layer_norm_eps=epsilon, label_thresholds=[0.2, 0.5, 0.7])
    write_weights(tmp_path / "out", fold(model))
    expected = model(ids, MASK).logits
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.float16, 0.01), (torch.bfloat16, 0.08)):
        stock = transformers.BertForSequenceClassification.from_pretrained(tmp_path / "out", dtype=dtype)
        torch.testing.assert_close(stock(ids, MASK).logits.float(), expected, atol=tolerance, rtol=0)
    assert stock.config.label_thresholds == [0.2, 0.5, 0.7]


def test_mean_pooling_runs_in_onnx(bert, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, ids = classifier(num_hidden_layers=1)
    write_graph(model, transformers.BertTokenizer.from_pretrained(bert), tmp_path)
    inputs = {"input_ids": ids.numpy(), "attention_mask": MASK.long().numpy(), "token_type_ids": 0 * ids.numpy()}
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    torch.testing.assert_close(torch.from_numpy(logits), model(ids, MASK).logits, atol=1e-4, rtol=0)


def test_a_new_task_drops_the_pooling_and_the_thresholds(tmp_path):
    write_weights(tmp_path / "out", classifier(label_thresholds=[0.2, 0.5, 0.7])[0])
    model, new = load_for_new_task(SetForSequenceClassification, str(tmp_path / "out"))
    assert (model.config.pooling, model.config.label_thresholds) == ("cls", None)
    assert "bert.pooler.dense.weight" in new
