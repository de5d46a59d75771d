#!/usr/bin/env bash
# What tags are worth to a small span labeller: scripts/results/grammar.sh CORPUS CONLL2000_TRAIN WIKIGOLD OUT [SIZES]
set -euo pipefail
corpus=$1 conll2000=$2 wikigold=$3 out=$4 sizes=${5:-100}

pretrain=(set-lm pretrain --config set-6m --data "$corpus" --train.steps 1000 --train.batch_size 64)
"${pretrain[@]}" --out "$out/tags"
"${pretrain[@]}" --out "$out/twin" --model.grammar none

# No run chooses anything on the dev set, so a small one saves time.
mkdir -p "$out/chunk-data"
awk -v RS= -v ORS='\n\n' -v folder="$out/chunk-data" \
  '{ print > (folder "/" (NR <= 8000 ? "train" : NR <= 8050 ? "dev" : "test") ".txt") }' "$conll2000"

compare=(set-lm compare bio --model "$out/twin" --train_sizes "$sizes" --seeds 4 --train.validate_every 9999)
compare+=(--variants "$out/tags" pos-add-input shuffled-add-input shape-add-input)
"${compare[@]}" --data "$out/chunk-data" --label_column 3 --out "$out/chunks"
"${compare[@]}" --data "$wikigold" --out "$out/entities"
