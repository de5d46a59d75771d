#!/usr/bin/env bash
# MiniLM as it is, and after pretraining on with tags: scripts/results/set-22m.sh CORPUS GLUE_FOLDER OUT
set -euo pipefail
corpus=$1 glue=$2 out=$3

finetune() {
  set-lm finetune glue cola mrpc --model "$2" --data "$glue" --seeds 3 --out "$out/$1-glue"
  set-lm finetune glue sst2 --model "$2" --data "$glue" --train.epochs 1 --out "$out/$1-sst2"
  set-lm finetune glue qqp --model "$2" --data "$glue" --train.epochs 2 --out "$out/$1-qqp"
}

set-lm pretrain --config set-22m --data "$corpus" --out "$out/set-22m"
finetune 22m "$out/set-22m"
finetune minilm sentence-transformers/all-MiniLM-L6-v2

set-lm pretrain --config set-22m --data "$corpus" --out "$out/long" \
  --train.steps 2000 --train.batch_size 128 --train.lr 6e-4 --train.warmup 0.05 --train.decay 0.8
set-lm finetune glue cola mrpc --model "$out/long" --data "$glue" --seeds 3 --out "$out/long-glue"
