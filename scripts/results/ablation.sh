#!/usr/bin/env bash
# The same pretraining with and without tags: scripts/results/ablation.sh CORPUS GLUE_FOLDER BLIMP_FOLDER OUT
set -euo pipefail
corpus=$1 glue=$2 blimp=$3 out=$4

set-lm pretrain --config set-6m --data "$corpus" --out "$out/tags" --train.steps 1455
set-lm pretrain --config set-6m --data "$corpus" --out "$out/no-tags" --train.steps 1455 --model.grammar none
for task in cola mrpc; do
  set-lm compare glue $task --model "$out/no-tags" --variants "$out/tags" --data "$glue" --out "$out/abl-$task"
done
for model in tags no-tags; do
  set-lm evaluate blimp --model "$out/$model" --data "$blimp" --pairs 200 --out "$out/blimp-$model"
done
# Shards keep no letter case, which the tagger needs, so the masked text is Wikipedia sentences from QNLI.
tail -n +2 "$glue/QNLI/dev.tsv" | cut -f 3 | sort -u > "$out/sentences.txt"
python "$(dirname "$0")/masked_tags.py" "$out/sentences.txt" "$out/tags" "$out/no-tags"
