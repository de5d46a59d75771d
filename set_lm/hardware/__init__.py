"""The machine: its GPUs, its cores and its memory allocator."""
