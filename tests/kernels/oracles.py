"""Plain torch expressions for the kernels, and the comparisons that the CPU's and the GPU's tests share."""

from itertools import pairwise

import pytest
import torch
from torch.nn import functional

from set_lm.model.tokens import Tokens

LENGTHS = [1, 7, 0, 16, 17, 33, 130, 2]
CU_SEQLENS = torch.tensor([0, *LENGTHS]).cumsum(0).int()
TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2e-2, torch.float16: 4e-3, torch.float64: 1e-10}


def tokens_of(qkv, cu_seqlens, max_seqlen):
    """As much of a batch as attention looks at."""
    return Tokens(qkv.new_zeros(len(qkv)), None, None, None, None, cu_seqlens, max_seqlen)


def plain_attention(qkv):
    outputs = []
    for start, end in pairwise(CU_SEQLENS.tolist()):
        queries, keys, values = qkv[start:end].permute(1, 2, 0, 3)
        weights = (queries @ keys.mT / qkv.shape[-1] ** 0.5).softmax(-1)
        outputs.append((weights @ values).transpose(0, 1).flatten(1))
    return torch.cat(outputs)


def assert_same_with_gradients(fast, plain, value):
    ours, exact = value.clone().requires_grad_(), value.cpu().double().clone().requires_grad_()
    output, expected = fast(ours), plain(exact)
    upstream = torch.randn(output.shape).to(output.dtype)
    output.backward(upstream.to(output.device))
    expected.backward(upstream.double())
    tolerance = TOLERANCE[value.dtype]
    torch.testing.assert_close(output.cpu().double(), expected, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(ours.grad.cpu().double(), exact.grad, atol=tolerance, rtol=tolerance)


def assert_same_for_each(fast, plain, parts):
    for i, part in enumerate(parts):
        with_fast, with_plain = (lambda x, f=f, i=i: f(*parts[:i], x, *parts[i + 1 :]) for f in (fast, plain))
        assert_same_with_gradients(with_fast, with_plain, part)


def check_attention_dropout(attention, device, dtype):
    """It drops weights, and backward uses the same mask."""
    length, rate = 72, 0.25
    cu_seqlens = torch.tensor([0, length], dtype=torch.int32, device=device)
    qkv = torch.randn(length, 3, 2, length).to(device, dtype)
    revealing = qkv.clone()
    revealing[:, 2] = torch.eye(length)[:, None]  # with these values, the output is the attention weights
    torch.manual_seed(1)
    kept = (attention(revealing.requires_grad_(), cu_seqlens, rate) > 0).view(length, 2, length).transpose(0, 1).cpu()
    assert kept.float().mean() == pytest.approx(1 - rate, abs=0.03)
    assert not torch.equal(kept[0], kept[1])

    def plain(x):
        queries, keys, values = x.permute(1, 2, 0, 3)
        weights = (queries @ keys.mT / length**0.5).softmax(-1) * kept / (1 - rate)
        return (weights @ values).transpose(0, 1).flatten(1)

    torch.manual_seed(1)
    assert_same_with_gradients(lambda x: attention(x, cu_seqlens, rate), plain, qkv)


def check_vocabulary_loss(vocabulary_loss, device, dtype, rows, size, smoothing, shift=0):
    """`shift` lowers all logits."""
    parts = [part.to(dtype) for part in (torch.randn(rows, 8), torch.randn(size, 8) / 2, torch.randn(size) - shift)]
    targets = torch.randint(size, (rows,)).index_fill(0, torch.tensor([2]), -100)

    def exact(hidden, weight, bias, smoothing=smoothing):
        logits = functional.linear(hidden.double(), weight.double(), bias.double())
        return functional.cross_entropy(logits, targets, label_smoothing=smoothing, reduction="sum") / rows**0.5

    def both_losses(*parts):
        hidden, weight, bias = (part.to(device) for part in parts)
        hidden = hidden + torch.zeros_like(hidden, requires_grad=True)  # as in training
        return [loss / rows**0.5 for loss in vocabulary_loss(hidden, weight, bias, targets.to(device), smoothing)]

    def fast(*parts):
        return both_losses(*parts)[0]

    assert_same_for_each(fast, exact, parts)
    plain = both_losses(*parts)[1]
    assert plain.item() == pytest.approx(exact(*parts, smoothing=0.0).item(), rel=TOLERANCE[dtype])
