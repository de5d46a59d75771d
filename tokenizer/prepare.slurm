#!/usr/bin/env bash
# sbatch [--array 0-N] tokenizer/prepare.slurm SOURCE... --out CORPUS
# Submit from the checkout, with set-lm's environment active. The last task to finish writes the corpus.
# If tasks fail, submit the whole array again: finished work is skipped.
#SBATCH --job-name set-lm-prepare
#SBATCH --array 0-7
#SBATCH --cpus-per-task 16
#SBATCH --mem-per-cpu 1500M
#SBATCH --time 1:00:00
#SBATCH --requeue
set -euo pipefail
exec python tokenizer/prepare.py --task "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT" "$@"
