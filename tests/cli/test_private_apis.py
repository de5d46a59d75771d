"""The private names of other libraries that `set_lm.jobs` relies on."""

from accelerate import Accelerator
from accelerate.state import AcceleratorState


def test_accelerate_keeps_its_precision_in_one_shared_dict():
    advice = "accelerate has changed where it keeps its state. Update `_own_training_state` in set_lm/jobs.py."
    Accelerator(cpu=True, mixed_precision="bf16")
    shared = getattr(AcceleratorState, "_shared_state", None)
    assert isinstance(shared, dict) and "bf16" in shared.values(), advice
    shared.clear()
    assert Accelerator(cpu=True, mixed_precision="no").mixed_precision == "no", advice
