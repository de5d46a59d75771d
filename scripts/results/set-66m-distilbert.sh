#!/usr/bin/env bash
# DistilBERT as it is, and with tags added: scripts/results/set-66m-distilbert.sh CORPUS GLUE_FOLDER OUT
set -euo pipefail
corpus=$1 glue=$2 out=$3

finetune() {
  set-lm finetune glue cola mrpc --model "$2" --data "$glue" --out "$out/$1-glue"
  set-lm finetune glue sst2 --model "$2" --data "$glue" --train.epochs 1 --out "$out/$1-sst2"
}

set-lm pretrain --config set-66m-distilbert --data "$corpus" --out "$out/set-66m-distilbert"
finetune 66m-distilbert "$out/set-66m-distilbert"
finetune distilbert distilbert/distilbert-base-uncased
