#!/usr/bin/env bash
# sbatch finetune/finetune.slurm glue --model M --out DIR ...   (or classify, or bio)
# Submit with set-lm's environment active. Submitting it again does only what is missing.
#SBATCH --job-name set-lm-finetune
#SBATCH --gpus-per-node 1
#SBATCH --cpus-per-task 4
#SBATCH --time 2:00:00
#SBATCH --signal B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode append
exec set-lm finetune "$@"
