"""Each fused path beside the plain torch expression that it stands for."""

from itertools import pairwise

import pytest
import torch
from torch.nn import functional

from set_lm.model.activation_cpu import BiasGelu
from set_lm.model.attention import attend, flash_attention, padded_attention
from set_lm.model.dropout import dropout
from set_lm.model.linear import linear
from set_lm.model.norm_cpu import ResidualNorm
from set_lm.model.vocabulary_loss import vocabulary_loss

LENGTHS = [1, 7, 0, 16, 17, 33, 130, 2]
BOUNDS = torch.tensor([0, *LENGTHS]).cumsum(0).int()
TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2e-2, torch.float16: 4e-3, torch.float64: 1e-10}
ON_GPU = pytest.mark.gpu


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain_attention(qkv):
    outputs = []
    for start, end in pairwise(BOUNDS.tolist()):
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


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("width", [5, 144, 150])
def test_bias_and_gelu(dtype, width):
    assert_same_for_each(
        lambda values, bias: BiasGelu.apply(values.clone(), bias),
        lambda values, bias: functional.gelu(values.double() + bias.double()),
        [(4 * torch.randn(7, width)).to(dtype), torch.randn(width).to(dtype)],
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("width", "rate"), [(5, 0.0), (144, 0.0), (150, 0.25)])
def test_residual_norm(dtype, width, rate):
    def with_the_same_mask(function, *arguments):
        with torch.random.fork_rng():
            torch.manual_seed(1)
            return function(*arguments)

    def plain(*parts):
        update, hidden, bias, gain, shift = (part.double() for part in parts)
        factors = with_the_same_mask(dropout, torch.ones(7, width), rate, True)
        return functional.layer_norm(hidden + (update + bias) * factors, (width,), gain, shift, 1e-3)

    parts = [part.to(dtype) for part in (*torch.randn(2, 7, width), *torch.randn(3, width))]
    assert_same_for_each(lambda *parts: with_the_same_mask(ResidualNorm.apply, *parts, 1e-3, rate), plain, parts)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("heads", "size"), [(6, 24), (1, 5), (3, 64)])
def test_cpu_attention(dtype, heads, size):
    qkv = torch.randn(sum(LENGTHS), 3, heads, size).to(dtype)
    assert_same_with_gradients(lambda x: attend(x, BOUNDS, 130, 0.0), plain_attention, qkv)


def test_padded_attention():
    qkv = torch.randn(sum(LENGTHS), 3, 2, 8, dtype=torch.float64)
    assert_same_with_gradients(lambda x: padded_attention(x, BOUNDS, 140, 0.0), plain_attention, qkv)


@ON_GPU
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("heads", "size"), [(6, 24), (1, 8), (3, 64), (2, 128)])
def test_cuda_attention(dtype, heads, size):
    qkv = torch.randn(sum(LENGTHS), 3, heads, size).to("cuda", dtype)
    assert_same_with_gradients(lambda x: attend(x, BOUNDS.cuda(), 130, 0.0), plain_attention, qkv)
    if dtype != torch.float32:
        assert_same_with_gradients(lambda x: flash_attention(x, BOUNDS.cuda(), 130, 0.0), plain_attention, qkv)


def test_flash_attention_call_fits_torchs_operator_forwards_and_backwards():
    qkv = torch.empty(sum(LENGTHS), 3, 6, 24, dtype=torch.bfloat16, device="meta", requires_grad=True)
    output = flash_attention(qkv, BOUNDS.to("meta"), 130, 0.1)
    output.sum().backward()
    assert output.shape == (sum(LENGTHS), 144)
    assert qkv.grad.shape == qkv.shape


@pytest.mark.parametrize(
    ("device", "dtype"), [("cpu", torch.float32), pytest.param("cuda", torch.float16, marks=ON_GPU)]
)
def test_attention_dropout_drops_weights_and_backward_uses_the_same_mask(device, dtype):
    length, rate = 72, 0.25
    bounds = torch.tensor([0, length], dtype=torch.int32, device=device)
    qkv = torch.randn(length, 3, 2, length).to(device, dtype)
    revealing = qkv.clone()
    revealing[:, 2] = torch.eye(length)[:, None]  # with these values, the output is the attention weights
    torch.manual_seed(1)
    kept = (attend(revealing.requires_grad_(), bounds, length, rate) > 0).view(length, 2, length).transpose(0, 1).cpu()
    assert kept.float().mean() == pytest.approx(1 - rate, abs=0.03)
    assert not torch.equal(kept[0], kept[1])

    def plain(x):
        queries, keys, values = x.permute(1, 2, 0, 3)
        weights = (queries @ keys.mT / length**0.5).softmax(-1) * kept / (1 - rate)
        return (weights @ values).transpose(0, 1).flatten(1)

    torch.manual_seed(1)
    assert_same_with_gradients(lambda x: attend(x, bounds, length, rate), plain, qkv)


def test_dropout_is_fair_independent_and_seeded():
    ones = torch.ones(1001, 145, requires_grad=True)
    first = dropout(ones, 0.1, training=True)
    first.sum().backward()
    dropped = (first == 0).flatten().float()
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert dropped.mean() == pytest.approx(0.1, abs=0.004)
    for lag in (1, 2, 16, 145):
        assert (dropped[lag:] * dropped[:-lag]).mean() == pytest.approx(0.01, abs=0.0015)
    assert torch.equal(ones.grad, first)
    assert not torch.equal(dropout(ones, 0.1, training=True), first)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, 0.1, training=True), first)
    assert dropout(ones, 0.1, training=False) is ones


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        *(("cpu", dtype) for dtype in (torch.float32, torch.bfloat16, torch.float64)),
        pytest.param("cuda", torch.bfloat16, marks=ON_GPU),
    ],
)
@pytest.mark.parametrize(("rows", "size"), [(9, 5), (2000, 32), (9, 20_003)])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_vocabulary_loss(device, dtype, rows, size, smoothing):
    shift = 20 if device == "cpu" else 0  # a GPU rounds the logits to bfloat16 with their bias, as autocast does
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


def test_a_label_outside_the_vocabulary_is_an_error():
    with pytest.raises(IndexError, match="outside the vocabulary"):
        vocabulary_loss(torch.zeros(1, 2), torch.zeros(4, 2), torch.zeros(4), torch.tensor([4]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_kernels_pass_nan_on(dtype):
    qkv = torch.randn(sum(LENGTHS), 3, 1, 8).to(dtype)
    qkv[3, 1] = torch.nan
    assert attend(qkv, BOUNDS, 130, 0.0).isnan().any(1).nonzero().flatten().tolist() == list(range(1, 8))
    bias = torch.zeros(40).index_fill(0, torch.tensor([3]), torch.nan)
    assert vocabulary_loss(torch.ones(1, 2, dtype=dtype), torch.ones(40, 2), bias, torch.tensor([0]))[1].isnan()


def test_linear():
    weight, bias = torch.randn(200, 150) / 12, torch.randn(200)
    plain = lambda x: functional.linear(x, weight.double(), bias.double())  # noqa: E731
    assert_same_with_gradients(lambda x: linear(x, weight, bias), plain, torch.randn(300, 150))
