#!/usr/bin/env bash
# Vocabularies trained on novels, beside BERT's: scripts/results/vocabulary.sh NOVELS_FOLDER OUT [STEPS]
# Every tenth novel is held out of the vocabularies and of pretraining. Running it again goes on where it stopped, and
# with more STEPS the runs are made longer.
set -euo pipefail
out=$2 steps=${3:-1000}

training=() held_out=() number=0
for novel in "$1"/*.txt; do
  if ((++number % 10)); then training+=("$novel"); else held_out+=("$novel"); fi
done

pretrain() {
  set-lm prepare "${training[@]}" --tokenizer "$2" --out "$out/$1-corpus"
  set-lm pretrain --config set-6m --data "$out/$1-corpus" --out "$out/$1" --train.steps "$steps" --train.batch_size 64 \
    --train.validate_every 9999 --objective.validation_pairs 256 "${@:3}"
}

for size in 30522 8000; do set-lm vocabulary "${training[@]}" --size $size --out "$out/vocabulary-$size"; done
pretrain bert-30522 google-bert/bert-base-uncased
pretrain novels-30522 "$out/vocabulary-30522"
# The parameters that the smaller vocabulary frees go into wider layers.
pretrain novels-8000 "$out/vocabulary-8000" --model.width 224 --model.heads 7
python "$(dirname "$0")/loss_per_character.py" "$out"/{bert-30522,novels-30522,novels-8000} --texts "${held_out[@]}"
