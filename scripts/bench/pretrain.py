"""Whole pretraining steps, in real tokens/s, beside stock BERT and ModernBERT. Runs on a GPU if there is one.

    python scripts/bench/pretrain.py CORPUS --config set-6m [any option of set-lm pretrain]

The peers get the same examples, optimizer steps and allocator settings, and their batches are ready before their clock
starts. Each runs in every attention implementation that is installed, on a CPU also in float32, and then compiled in
the best of those settings. Its best counts.
"""

import argparse
import gc
import random
from dataclasses import replace
from itertools import product

import numpy as np
import torch
import transformers
from measure import forward_flops, matmul_peak, report, seconds
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import is_flash_attn_2_available

from set_lm.cli.parsing import parse
from set_lm.corpus.shards import Corpus
from set_lm.data.batches import to_batch
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.pairs import PairSampler
from set_lm.pretraining.pretrain import make_training
from set_lm.pretraining.sampled_softmax import STRIDE
from set_lm.training.runtime import DTYPES, Runtime
from set_lm.training.step import Stepper

PAPER_SENTENCES = 67_360_191


def padded(examples, device):
    def rows(values, filler=0):
        return pad_sequence(torch.from_numpy(values).long().split(examples.lengths.tolist()), True, filler).to(device)

    ids = rows(examples.ids)
    inputs = {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": rows(examples.token_labels, -100)}
    return inputs, {
        "token_type_ids": rows(examples.segments),
        "next_sentence_label": torch.tensor(examples.labels).to(device),
    }


def stock_bert(shape, attention):
    names = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    settings = {name: getattr(shape, name) for name in (*names, "hidden_dropout_prob", "attention_probs_dropout_prob")}
    return transformers.BertForPreTraining(transformers.BertConfig(**settings, attn_implementation=attention))


def modern_bert(shape, attention):
    """Its gated feed-forward has three matrices, so two thirds of the inner width gives as many parameters."""
    names = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
    settings = {name: getattr(shape, name) for name in names} | {"intermediate_size": shape.intermediate_size * 2 // 3}
    settings |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    config = transformers.ModernBertConfig(**settings, sparse_prediction=True, attn_implementation=attention)
    return transformers.ModernBertForMaskedLM(config)


def peer_rate(model, steps, runtime, precision, is_compiled):
    """`steps` holds each step's micro-batches. They run twice, and the first time only warms up."""
    model = model.to(runtime.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    forward = torch.compile(model, dynamic=True) if is_compiled else model

    def train():
        for micro_batches in steps:
            for inputs in micro_batches:
                with torch.autocast(runtime.device.type, DTYPES[precision], enabled=precision != "fp32"):
                    loss = forward(**inputs).loss
                loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    train()
    return sum(int(inputs["attention_mask"].sum()) for step in steps for inputs in step) / seconds(train)


def best_peer(name, make, shape, steps, runtime, may_compile):
    rates, on_gpu = {}, runtime.device.type == "cuda"
    precisions = dict.fromkeys([runtime.precision] if on_gpu else ["fp32", runtime.precision])
    has_flash = on_gpu and may_compile and runtime.precision != "fp32" and is_flash_attn_2_available()
    for setting in product(precisions, ["sdpa", "eager", *["flash_attention_2"] * has_flash], [False]):
        rates[setting] = peer_rate(make(shape, setting[1]), steps, runtime, setting[0], False)
        report(f"  {name}, {setting[0]}, {setting[1]}", rates[setting], "tokens/s")
    if may_compile:
        precision, attention, _ = max(rates, key=rates.get)
        rates["compiled"] = peer_rate(make(shape, attention), steps, runtime, precision, True)
        report(f"  {name}, {precision}, {attention}, compiled", rates["compiled"], "tokens/s")
    return max(rates.values())


def peer_steps(task, count, size, micro_batch, device, is_grouped):
    plans = [task.batch(step) for step in range(count)]
    parts = [plan.build(np.arange(size)) for plan in plans]
    names = ("lengths", "labels", "ids", "segments", "grammar", "token_labels")
    examples = replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
    order = np.argsort(examples.lengths, kind="stable") if is_grouped else np.arange(len(examples))
    batches = [
        padded(examples.picker()(numbers), device) for numbers in np.array_split(order, len(order) // micro_batch)
    ]
    random.Random(0).shuffle(batches)
    inputs = [mlm if is_grouped else mlm | nsp for mlm, nsp in batches]
    return [inputs[step::count] for step in range(count)]


def batch_rate(corpus, tokenizer, max_length):
    """With the corpus's shards repeated until they hold as many sentences as the paper's."""
    copies = -(-PAPER_SENTENCES // corpus.manifest["counts"]["sentences"]["kept"])
    sampler = PairSampler(replace(corpus, shards=corpus.shards * copies), "train", 0, max_length)
    masker, tokens = Masker.of(sampler, tokenizer, 0.15), []

    def build():
        for step in range(100):
            examples = masker.draw(sampler, step * 2048, 2048).build(np.arange(2048))
            tokens.append(len(to_batch(examples, torch.device("cpu"), 512).tokens.ids))

    elapsed = seconds(build)
    return sum(tokens) / elapsed


def show_profile(stepper, steps, device):
    with torch.profiler.profile() as profile:
        seconds(lambda: [stepper.step(step) for step in steps])
    key = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
    # On a GPU, an operator's time is counted again under the kernels that it launches.
    events = [event for event in profile.key_averages() if event.device_type.name.lower() == device.type]
    times = sorted(((getattr(event, key), event.key) for event in events), reverse=True)
    total = sum(time for time, _ in times) or 1
    print(f"Profile of a step, which keeps the {device.type} device busy for {total / len(steps) / 1000:.1f} ms:")
    for time, name in times[:15]:
        print(f"  {time / total:6.1%}  {name[:100]}", flush=True)


def default_micro_batch():
    if not torch.cuda.is_available():
        return 32
    return 512 if torch.cuda.get_device_properties().total_memory > 39 << 30 else 128


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--steps", type=int, default=60, help="our timed steps, after a warm-up")
    parser.add_argument("--peer-steps", type=int, default=6)
    parser.add_argument("--peer-batch", type=int, help="pairs in a peer's step, where ours would take it too long")
    parser.add_argument("--peer-micro-batch", type=int, default=default_micro_batch())
    parser.add_argument("--peers", nargs="*", default=["bert", "modernbert"], choices=["bert", "modernbert"])
    parser.add_argument("--profile", action="store_true", help="also show where our step spends its time")
    parser.add_argument("--batches", action="store_true", help="also time the building of batches alone")
    options, rest = parser.parse_known_args()
    only_pairs = ["--objective.long_every", "null"]  # the peers are timed on sentence pairs
    config = parse(["pretrain", "--data", options.corpus, "--out", "unused", *rest, *only_pairs])[1]
    runtime, corpus = Runtime(config.train), Corpus.open(options.corpus)
    tokenizer = corpus.load_tokenizer()
    task = make_training(config, corpus, tokenizer, runtime)
    shape, size = task.model.config, config.train.batch_size
    print(f"{task.model.num_parameters():,} parameters, batch {size}, {runtime}, {torch.get_num_threads()} threads")

    stepper, timed = Stepper(task, runtime), range(options.steps, 2 * options.steps)
    # A GPU records each new shape of batch, which a long run does only at its start. A larger shape drops the earlier
    # recordings, so it takes two rounds to have them all.
    warm_up = [*timed, *timed] if runtime.device.type == "cuda" else range(options.steps)
    seconds(lambda: [stepper.step(step) for step in warm_up])
    elapsed = seconds(lambda: [stepper.step(step) for step in timed])
    tokens = flops = 0
    classes = shape.vocab_size * (2 / STRIDE if config.objective.softmax == "sampled" else 1)
    for examples in (task.batch(step).build(np.arange(size)) for step in timed):
        masked, tokens = examples.label_counts()[0], tokens + len(examples.ids)
        head = 2 * masked * shape.hidden_size * (shape.hidden_size + classes)
        flops += 3 * (forward_flops(shape, torch.from_numpy(examples.lengths), masked + size) + head)
    ours, peak = tokens / elapsed, matmul_peak(runtime.device, DTYPES[runtime.precision])
    share = f"{flops / elapsed / 1e9:,.0f} GFLOP/s: {flops / elapsed / peak:.0%} of the measured matmul peak"
    report("set-lm", ours, "tokens/s", f"{size * options.steps / elapsed:,.0f} pairs/s, {share}")
    if options.profile:
        show_profile(stepper, timed[:3], runtime.device)
    if options.batches:
        rate = batch_rate(corpus, tokenizer, config.objective.max_length)
        report("set-lm's batches alone, one core", rate, "tokens/s")
    stepper.engine.finish()  # the peers need the memory
    gc.collect()

    peers = {
        "bert": ("BertForPreTraining", stock_bert, False),
        "modernbert": ("ModernBertForMaskedLM", modern_bert, True),
    }
    for name, make, is_tuned in map(peers.get, options.peers):
        batch = min(options.peer_batch or size, size)
        steps = peer_steps(
            task, options.peer_steps, batch, min(options.peer_micro_batch, batch), runtime.device, is_tuned
        )
        rate = best_peer(name, make, shape, steps, runtime, is_tuned)
        report(f"{name} at its best", rate, "tokens/s", f"set-lm is {ours / rate:.2f}x")


if __name__ == "__main__":
    main()
