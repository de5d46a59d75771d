# Launch once on each node, with --machine_rank and --main_process_ip. num_processes counts the GPUs of all nodes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 8
num_machines: 2
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: bf16
