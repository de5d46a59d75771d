# On cards without bf16, add `--mixed_precision fp16` to `accelerate launch`, here and in the other files.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
num_machines: 1
mixed_precision: bf16
