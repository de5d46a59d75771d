#!/usr/bin/env bash
# sbatch [--nodes N] [--gpus-per-node G] pretrain/pretrain.slurm RUN_FOLDER --config set-66m --data CORPUS ...
# Submit from the checkout, with set-lm's environment active. The job saves before its time limit and requeues itself.
#SBATCH --job-name set-lm-pretrain
#SBATCH --ntasks-per-node 1
#SBATCH --gpus-per-node 4
#SBATCH --cpus-per-task 8
#SBATCH --mem 48G
#SBATCH --time 4:00:00
#SBATCH --signal B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode append
set -uo pipefail
out=${1:?name the run folder first}
shift

# Launchers do not pass signals on, so the run is asked to stop through its folder.
signal= asked=
trap 'signal=${signal:-USR1}' USR1
trap 'signal=TERM' TERM
rm -f "$out/STOP"

launch=(accelerate launch --config_file "${ACCELERATE_CONFIG:-configs/accelerate/multi-node.yaml}"
  --num_machines "$SLURM_NNODES" --num_processes $((SLURM_NNODES * ${PROCESSES_PER_NODE:-$SLURM_GPUS_ON_NODE}))
  --main_process_ip "$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)"
  --main_process_port $((20000 + SLURM_JOB_ID % 10000)))
# Each node learns its rank only inside srun. Slurm 22.05 to 23.11 does not pass the job's CPUs a task on by itself.
srun --kill-on-bad-exit ${SLURM_CPUS_PER_TASK:+--cpus-per-task "$SLURM_CPUS_PER_TASK"} \
  bash -c 'exec "$1" "$2" --machine_rank "$SLURM_NODEID" "${@:3}"' _ \
  "${launch[@]}" pretrain/run.py --out "$out" "$@" &
step=$!
while kill -0 $step 2>/dev/null; do
  # A run that is still starting has no folder yet, and is asked as soon as it has one.
  if [ -n "$signal" ] && [ -z "$asked" ] && [ -e "$out/run.json" ]; then touch "$out/STOP" && asked=1; fi
  sleep 1
done
wait $step
status=$?

# A stopped run exits with 75, which the launcher turns into 1. The run removes STOP only after it has saved.
if [ $status != 0 ] && [ -n "$asked" ] && [ ! -e "$out/STOP" ]; then status=75; fi
# After TERM, the job was cancelled, or Slurm requeues it by itself.
if [ $status = 75 ] && [ "$signal" != TERM ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
