"""Fast versions of the operations in `model/ops.py`, which are their oracles. `dispatch` puts them in place."""
