"""The GPU's kernels beside their oracles: on a GPU, and ours also in Triton's interpreter."""

import pytest
import torch

from set_lm.kernels.dispatch import flash_attention
from set_lm.kernels.gpu.availability import has_flash_attention, why_no_triton
from set_lm.model.ops import attention as padded_attention
from tests.kernels.oracles import (
    CU_SEQLENS,
    LENGTHS,
    assert_same_with_gradients,
    check_attention_dropout,
    check_vocabulary_loss,
    plain_attention,
    tokens_of,
)

on_either_device = pytest.mark.parametrize(
    "device",
    [
        pytest.param(
            "cuda",
            marks=[
                pytest.mark.gpu,
                pytest.mark.skipif(torch.cuda.is_available() and bool(why_no_triton()), reason="needs Triton"),
            ],
        ),
        pytest.param("cpu", marks=pytest.mark.simulated_gpu("interpreter")),
    ],
)


@on_either_device
@pytest.mark.parametrize(
    ("dtype", "heads", "size"), [(torch.bfloat16, 2, 24), (torch.float16, 1, 8), (torch.bfloat16, 1, 128)]
)
def test_triton_attention(device, dtype, heads, size):
    from set_lm.kernels.gpu.attention import gpu_attention

    qkv = torch.randn(sum(LENGTHS), 3, heads, size).to(device, dtype)
    assert_same_with_gradients(lambda x: gpu_attention(x, CU_SEQLENS.to(device), 0.0), plain_attention, qkv)


@on_either_device
def test_triton_attention_with_dropout(device):
    from set_lm.kernels.gpu.attention import gpu_attention

    check_attention_dropout(gpu_attention, device, torch.float16)


@on_either_device
@pytest.mark.parametrize(("rows", "size", "smoothing"), [(9, 5, 0.0), (40, 32, 0.1), (9, 20_003, 0.1)])
def test_triton_vocabulary_loss(device, rows, size, smoothing):
    from set_lm.kernels.gpu.vocabulary_loss import gpu_loss

    check_vocabulary_loss(gpu_loss, device, torch.bfloat16, rows, size, smoothing)


@on_either_device
def test_the_operators_tell_the_compiler_the_truth_about_their_outputs(device):
    from set_lm.kernels.gpu import attention as attention_gpu
    from set_lm.kernels.gpu import vocabulary_loss as vocabulary_loss_gpu

    cu_seqlens, checks = torch.tensor([0, 9], dtype=torch.int32, device=device), ("test_schema", "test_faketensor")
    qkv, hidden, weight = (torch.randn(shape).to(device, torch.float16) for shape in ((9, 3, 1, 8), (3, 9), (20, 9)))
    context, norms = attention_gpu._attend(qkv, cu_seqlens, cu_seqlens, 0.0)
    for operator, arguments in {
        attention_gpu._attend: (qkv, cu_seqlens, cu_seqlens, 0.0),
        attention_gpu._attend_backward: (qkv, cu_seqlens, cu_seqlens, context, norms, context.clone(), 0.0),
        vocabulary_loss_gpu._loss_and_gradients: (hidden, weight, weight[:, 0], torch.arange(3, device=device), 0.1),
    }.items():
        torch.library.opcheck(operator, arguments, test_utils=checks)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("heads", "size"), [(6, 24), (2, 128)])
def test_torchs_attention_kernels(dtype, heads, size):
    qkv = torch.randn(sum(LENGTHS), 3, heads, size).to("cuda", dtype)
    assert_same_with_gradients(
        lambda x: padded_attention(x, tokens_of(x, CU_SEQLENS.cuda(), 130), 0.0), plain_attention, qkv
    )
    if dtype != torch.float32 and has_flash_attention():
        assert_same_with_gradients(
            lambda x: flash_attention(x, tokens_of(x, CU_SEQLENS.cuda(), 130), 0.0), plain_attention, qkv
        )


@pytest.mark.simulated_gpu("compiler")
@pytest.mark.parametrize("card", ["A100", "A10", "L4", "H100", "B200", "RTX 5090"])
def test_the_triton_kernels_compile_within_each_cards_shared_memory(card):
    """Through their real launch sites, for the heads of the 6M and the 66M presets."""
    import triton

    from set_lm.kernels.gpu.attention import gpu_attention
    from set_lm.kernels.gpu.vocabulary_loss import gpu_loss
    from tests.gpu.simulation import machine

    machine.plug_in(card)
    triton.runtime.driver.set_active(machine.TritonDriver())
    kernels, launch = [], triton.JITFunction.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            triton.JITFunction,
            "run",
            lambda *arguments, **options: kernels.append(launch(*arguments, **options | {"warmup": True})),
        )
        for size in (24, 128):
            qkv = torch.zeros(64, 3, 6, size, dtype=torch.bfloat16, requires_grad=True)
            gpu_attention(qkv, torch.tensor([0, 64], dtype=torch.int32), 0.1).sum().backward()
        hidden = torch.zeros(4, 144, dtype=torch.bfloat16)
        gpu_loss(hidden, torch.zeros(30_522, 144), torch.zeros(30_522), torch.zeros(4, dtype=torch.long), 0.1)
    assert len(kernels) == 5 and all(kernel.asm["cubin"] for kernel in kernels)
    assert {kernel.metadata.target.arch for kernel in kernels} == {machine.CARDS[card][0]}
    assert max(kernel.metadata.shared for kernel in kernels) <= machine.PROPERTIES.shared_memory_per_block_optin
