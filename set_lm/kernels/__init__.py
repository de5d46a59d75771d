"""Fast versions of the operations in `model/ops.py`, which they are tested against. `dispatch` installs them."""
