#!/usr/bin/env bash
# Validation MLM loss by tokens seen, for the paper's recipe and ours: scripts/results/recipe.sh CORPUS OUT
set -euo pipefail
corpus=$1 out=$2

pretrain() {
  echo "== $1"
  set-lm pretrain --data "$corpus" --out "$out/$1" --train.validate_every 9999 "${@:2}"
}

# On the corpus of docs/results.md, 186,240 pairs are 10 million tokens.
for lr in 3e-3 1e-2; do pretrain "paper-2048-$lr" --config paper-6m --train.steps 91 --train.lr $lr; done
for lr in 1e-3 2e-3 4e-3; do
  pretrain "paper-128-$lr" --config paper-6m --train.steps 1455 --train.batch_size 128 --train.lr $lr
done
pretrain steps-364 --config set-6m --train.steps 364
pretrain tags --config set-6m --train.steps 1455
