compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
deepspeed_config:
  zero_stage: 1
  deepspeed_multinode_launcher: standard
num_processes: 4
num_machines: 1
rdzv_backend: static
same_network: true
mixed_precision: bf16
