"""The usual ways to deploy a BERT in int8: onnxruntime and OpenVINO, each with its own fusions and quantizer.

The peers run a stock BERT of our model's size, without tags. It classifies from its first token, and a span labeller
gives each piece its best tag without putting spans together.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from tokenizers import Tokenizer
from torch import nn

from set_lm.hardware.cores import usable_cores

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_SHAPE = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")


class ClassicBert(nn.Module):
    """A stock BERT's weights under the forward pass of transformers 4, in which onnxruntime finds all its fusions."""

    def __init__(self, config, labels_words):
        super().__init__()
        import transformers

        self.bert = transformers.BertModel(transformers.BertConfig(**{name: getattr(config, name) for name in _SHAPE}))
        self.classifier, self.labels_words = nn.Linear(config.hidden_size, config.num_labels), labels_words

    def forward(self, input_ids, attention_mask, token_type_ids):
        hidden = self.bert.embeddings(input_ids, token_type_ids)
        mask, heads = (
            (1.0 - attention_mask.unsqueeze(1).unsqueeze(2).float()) * -1e4,
            self.bert.config.num_attention_heads,
        )
        width = self.bert.config.hidden_size
        for layer in self.bert.encoder.layer:
            own = layer.attention.self
            projected = (dense(hidden) for dense in (own.query, own.key, own.value))
            q, k, v = (x.view((*x.size()[:-1], heads, width // heads)).permute(0, 2, 1, 3) for x in projected)
            weights = (q @ k.transpose(-1, -2) / (width // heads) ** 0.5 + mask).softmax(-1)
            context = (weights @ v).permute(0, 2, 1, 3).contiguous()
            hidden = layer.attention.output(context.view((*context.size()[:-2], width)), hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return self.classifier(hidden if self.labels_words else self.bert.pooler(hidden))


class Peer:
    def __init__(self, tokenizer_file, max_length):
        self.tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(max_length)

    def batches(self, texts, size):
        """The numbers and inputs of each batch. Texts are sorted by length, and padded to their batch's longest."""
        rows = [one.ids for one in self.tokenizer.encode_batch_fast(texts)]
        for numbers in batched(sorted(range(len(rows)), key=lambda number: -len(rows[number])), size):
            ids, mask = np.zeros((2, len(numbers), len(rows[numbers[0]])), np.int64)
            for place, number in enumerate(numbers):
                ids[place, : len(rows[number])], mask[place, : len(rows[number])] = rows[number], 1
            yield numbers, dict(zip(INPUTS, (ids, mask, np.zeros_like(ids)), strict=True))

    def answer(self, run, texts, size, streams=1):
        answers = [None] * len(texts)

        def answer_batch(batch):
            for number, best in zip(batch[0], run(batch[1]).argmax(-1).tolist(), strict=True):
                answers[number] = best

        if streams == 1:
            list(map(answer_batch, self.batches(texts, size)))
        else:
            with ThreadPoolExecutor(streams) as pool:
                list(pool.map(answer_batch, self.batches(texts, size)))
        return answers


def export_stock(config, labels_words, file):
    ids = torch.ones(2, 9, dtype=torch.long)
    axes = {name: {0: "batch", 1: "length"} for name in INPUTS}
    options = {"input_names": list(INPUTS), "output_names": ["logits"], "dynamic_axes": axes, "opset_version": 17}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            ClassicBert(config, labels_words).eval(), (ids, ids + 0, ids * 0), file, dynamo=False, **options
        )


def onnxruntime_runners(stock, config):
    """For each way to run the graph, its function from inputs to logits, and how many threads should call that."""
    fused = optimize_model(str(stock), "bert", config.num_attention_heads, config.hidden_size, opt_level=0)
    assert fused.get_fused_operator_statistics()["Attention"] == config.num_hidden_layers
    fused.save_model_to_file(str(stock.with_name("float.onnx")))
    options = {"per_channel": True, "reduce_range": True, "extra_options": {"DefaultTensorType": 1}}
    quantize_dynamic(stock.with_name("float.onnx"), stock.with_name("int8.onnx"), **options)

    def runner(name, threads):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(stock.with_name(f"{name}.onnx"), settings)
        types = {one.name: np.int32 if "32" in one.type else np.int64 for one in session.get_inputs()}
        return lambda inputs: session.run(None, {key: inputs[key].astype(types[key], copy=False) for key in types})[0]

    cores = usable_cores()
    return {
        "onnxruntime int8": (runner("int8", cores), 1),
        "onnxruntime int8, a thread for each batch": (runner("int8", 1), cores),
        "onnxruntime float": (runner("float", cores), 1),
    }


def openvino_runners(stock, samples):
    """As `onnxruntime_runners`. `samples` are the inputs on which NNCF fixes its ranges."""
    from threading import local

    import nncf
    import openvino

    core = openvino.Core()
    options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(samples)}
    options["advanced_parameters"] = nncf.AdvancedQuantizationParameters(disable_bias_correction=True)
    model = nncf.quantize(core.read_model(stock), nncf.Dataset(samples), **options)

    def runner(hint):
        compiled, requests = core.compile_model(model, "CPU", {"PERFORMANCE_HINT": hint}), local()

        def run(inputs):
            if not hasattr(requests, "own"):
                requests.own = compiled.create_infer_request()
            return requests.own.infer(inputs)[0]

        return run, compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")

    return {"OpenVINO int8": runner("LATENCY"), "OpenVINO int8, for throughput": runner("THROUGHPUT")}
