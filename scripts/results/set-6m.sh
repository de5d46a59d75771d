#!/usr/bin/env bash
# set-6m on GLUE and BLiMP: scripts/results/set-6m.sh CORPUS GLUE_FOLDER BLIMP_FOLDER OUT
set -euo pipefail
corpus=$1 glue=$2 blimp=$3 out=$4

set-lm pretrain --config set-6m --data "$corpus" --out "$out/set-6m" --train.steps 6500
set-lm finetune glue cola mrpc sst2 --model "$out/set-6m" --data "$glue" --seeds 3 --out "$out/6m-glue"
set-lm finetune glue qqp --model "$out/set-6m" --data "$glue" --seeds 3 --train.epochs 2 --out "$out/6m-qqp"
set-lm evaluate blimp --model "$out/set-6m" --data "$blimp" --out "$out/set-6m-blimp"
