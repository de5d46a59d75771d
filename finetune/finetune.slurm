#!/usr/bin/env bash
# sbatch finetune/finetune.slurm glue --model M --out DIR ...   (or classify, or bio)
# Submit with set-lm's environment active. The job saves before its time limit and requeues itself.
#SBATCH --job-name set-lm-finetune
#SBATCH --gpus-per-node 1
#SBATCH --cpus-per-task 4
#SBATCH --mem 16G
#SBATCH --time 2:00:00
#SBATCH --signal B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode append
set -uo pipefail

# The job dies of a signal while it is not training. That loses nothing, since every result is written atomically.
signal=
trap 'signal=${signal:-USR1}; kill -USR1 $job' USR1
trap 'signal=TERM; kill -TERM $job' TERM
set-lm finetune "$@" &
job=$!
while kill -0 $job 2>/dev/null; do wait $job; done # a signal ends a wait early
wait $job
status=$?

# 75 means stopped and unfinished. After TERM, the job was cancelled, or Slurm requeues it by itself.
if [ $status = $((128 + $(kill -l USR1))) ]; then status=75; fi
if [ $status = 75 ] && [ "$signal" != TERM ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
