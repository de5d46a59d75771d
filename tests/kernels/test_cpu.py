"""Each fused path beside the plain torch expression that it stands for."""

import pytest
import torch
from torch.nn import functional

from set_lm.kernels import switches
from set_lm.kernels.cpu.activation import BiasGelu
from set_lm.kernels.cpu.linear import matmul
from set_lm.kernels.cpu.norm import ResidualNorm
from set_lm.kernels.dispatch import attention, dropout, flash_attention, vocabulary_loss
from set_lm.model.ops import attention as padded_attention
from tests.kernels.oracles import (
    CU_SEQLENS,
    LENGTHS,
    assert_same_for_each,
    assert_same_with_gradients,
    check_attention_dropout,
    check_vocabulary_loss,
    plain_attention,
    tokens_of,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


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
        factors = with_the_same_mask(dropout, torch.ones(7, width), rate)
        return functional.layer_norm(hidden + (update + bias) * factors, (width,), gain, shift, 1e-3)

    parts = [part.to(dtype) for part in (*torch.randn(2, 7, width), *torch.randn(3, width))]
    assert_same_for_each(lambda *parts: with_the_same_mask(ResidualNorm.apply, *parts, 1e-3, rate), plain, parts)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("heads", "size"), [(6, 24), (1, 5), (3, 64)])
def test_cpu_attention(dtype, heads, size):
    qkv = torch.randn(sum(LENGTHS), 3, heads, size).to(dtype)
    assert_same_with_gradients(lambda x: attention(x, tokens_of(x, CU_SEQLENS, 130), 0.0), plain_attention, qkv)


def test_padded_attention():
    qkv = torch.randn(sum(LENGTHS), 3, 2, 8, dtype=torch.float64)
    assert_same_with_gradients(lambda x: padded_attention(x, tokens_of(x, CU_SEQLENS, 140), 0.0), plain_attention, qkv)


def test_flash_attention_call_fits_torchs_operator_forwards_and_backwards():
    qkv = torch.empty(sum(LENGTHS), 3, 6, 24, dtype=torch.bfloat16, device="meta", requires_grad=True)
    output = flash_attention(qkv, tokens_of(qkv, CU_SEQLENS.to("meta"), 130), 0.1)
    output.sum().backward()
    assert output.shape == (sum(LENGTHS), 144)
    assert qkv.grad.shape == qkv.shape


def test_cpu_attention_with_dropout():
    check_attention_dropout(
        lambda qkv, cu_seqlens, rate: attention(qkv, tokens_of(qkv, cu_seqlens, len(qkv)), rate), "cpu", torch.float32
    )


def test_dropout_is_fair_independent_and_seeded():
    ones = torch.ones(1001, 145, requires_grad=True)
    first = dropout(ones, 0.1)
    first.sum().backward()
    dropped = (first == 0).flatten().float()
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert dropped.mean() == pytest.approx(0.1, abs=0.004)
    for lag in (1, 2, 16, 145):
        assert (dropped[lag:] * dropped[:-lag]).mean() == pytest.approx(0.01, abs=0.0015)
    assert torch.equal(ones.grad, first)
    assert not torch.equal(dropout(ones, 0.1), first)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, 0.1), first)
    assert dropout(ones, 0.0) is ones


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(("rows", "size"), [(9, 5), (2000, 32), (9, 20_003)])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_vocabulary_loss(dtype, rows, size, smoothing):
    check_vocabulary_loss(vocabulary_loss, "cpu", dtype, rows, size, smoothing, shift=20)


def test_a_label_outside_the_vocabulary_is_an_error():
    with pytest.raises(IndexError, match="outside the vocabulary"):
        vocabulary_loss(torch.zeros(1, 2), torch.zeros(4, 2), torch.zeros(4), torch.tensor([4]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_kernels_pass_nan_on(dtype):
    qkv = torch.randn(sum(LENGTHS), 3, 1, 8).to(dtype)
    qkv[3, 1] = torch.nan
    assert attention(qkv, tokens_of(qkv, CU_SEQLENS, 130), 0.0).isnan().any(1).nonzero().flatten().tolist() == list(
        range(1, 8)
    )
    bias = torch.zeros(40).index_fill(0, torch.tensor([3]), torch.nan)
    assert vocabulary_loss(torch.ones(1, 2, dtype=dtype), torch.ones(40, 2), bias, torch.tensor([0]))[1].isnan()


def test_linear_as_a_convolution(monkeypatch):
    """Only AMD's processors with AVX-512 take this route unasked."""
    calls, convolve = [], functional.conv2d
    monkeypatch.setattr("set_lm.kernels.cpu.linear._CONVOLUTION_IS_FASTER", True)
    monkeypatch.setattr(functional, "conv2d", lambda *parts: calls.append(parts) or convolve(*parts))
    parts = [torch.randn(300, 150) / 12, torch.randn(200, 150) / 3, torch.randn(200)]
    assert_same_for_each(
        lambda *parts: matmul(*parts) / 4,
        lambda *parts: functional.linear(*(part.double() for part in parts)) / 4,
        parts,
    )
    assert len(calls) == 3


def test_the_cpu_kernels_can_be_switched_off(monkeypatch):
    monkeypatch.setattr("set_lm.kernels.dispatch.CpuAttention", None)
    with switches.only([]):
        assert_same_with_gradients(
            lambda x: attention(x, tokens_of(x, CU_SEQLENS, 130), 0.0),
            plain_attention,
            torch.randn(sum(LENGTHS), 3, 2, 8),
        )
