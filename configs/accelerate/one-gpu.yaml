# A card without bf16 gets fp16 with loss scaling instead, here and with the other files.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
num_machines: 1
mixed_precision: bf16
