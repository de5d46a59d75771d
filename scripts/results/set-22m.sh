#!/usr/bin/env bash
# MiniLM as it is, and after pretraining on with tags: scripts/results/set-22m.sh CORPUS GLUE_FOLDER OUT
set -euo pipefail
corpus=$1 glue=$2 out=$3
minilm=sentence-transformers/all-MiniLM-L6-v2

set-lm pretrain --config set-22m --data "$corpus" --out "$out/set-22m"
for task in cola mrpc; do
  set-lm finetune glue $task --model "$out/set-22m" --data "$glue" --seeds 3 --out "$out/22m-$task"
done
set-lm finetune glue cola mrpc --model $minilm --data "$glue" --seeds 3 --out "$out/minilm-glue"
set-lm finetune glue sst2 --model "$out/set-22m" --data "$glue" --train.epochs 1 --out "$out/22m-sst2"
set-lm finetune glue sst2 --model $minilm --data "$glue" --train.epochs 1 --out "$out/minilm-sst2"
