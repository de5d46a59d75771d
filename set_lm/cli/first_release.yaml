# The defaults and presets of set-lm 0.1.0, by command. Later releases record theirs in each run's run.json.
# The runs of 0.1.0 depend on these values, so never edit them.

pretrain:
  settings:
    <<: &training
      seed: 0
      train.batch_size: 32
      train.optimizer: adamw
      train.betas: [0.9, 0.999]
      train.weight_decay: 0.01
      train.clip: 1.0
      train.warmup: 0.1
      train.decay: 1.0
    dry_run: false
    model.layers: 6
    model.heads: 6
    model.width: 144
    model.dropout: 0.0
    model.grammar: pos
    model.embeddings_from: corpus
    model.start: tuned
    model.continue_from: null
    objective.mask_rate: 0.3
    objective.softmax: sampled
    objective.label_smoothing: 0.0
    objective.max_length: 256
    objective.validation_pairs: 4096
    train.optimizer: muon
    train.betas: [0.9, 0.98]
    train.batch_size: 128
    train.steps: 40000
    train.lr: 3.0e-3
    train.warmup: 0.02
    train.decay: 0.6
  presets:
    set-6m: {}
    set-22m:
      model.continue_from: sentence-transformers/all-MiniLM-L6-v2
      train.batch_size: 64
      train.steps: 1000
      train.lr: 3.0e-4
      train.warmup: 0.1
      train.decay: 1.0
    set-66m:
      model.width: 768
      objective.softmax: full
      train.batch_size: 2048
      train.steps: 50000
      train.lr: 1.0e-3
    paper-6m: &paper
      model.dropout: 0.1
      model.start: paper
      objective.mask_rate: 0.15
      objective.softmax: full
      objective.label_smoothing: 0.1
      train.optimizer: adamw
      train.betas: [0.9, 0.998]
      train.batch_size: 2048
      train.steps: 113300
      train.lr: 1.0e-3
      train.warmup: 0.06
      train.decay: 1.0
    paper-66m: {<<: *paper, model.width: 768, train.lr: 3.0e-4}

evaluate blimp:
  settings: {data: null, out: null, pairs: null, precision: auto}
  presets: {}

finetune glue:
  settings: &glue
    <<: &finetuning
      <<: *training
      seeds: 1
      max_length: 256
      dropout: 0.1
      grammar: null
      fusion: add
      at: input
      grammar_init: neutral
      tagger: null
      train.epochs: 3
      train.lr: null
      train.grammar_lr: null
    tasks: []
    data: null
    classifier_size: null
  presets: &classify_presets
    paper: {classifier_size: 768, train.lr: [2.0e-5, 3.0e-5, 4.0e-5]}

finetune classify:
  settings: &classify
    <<: *finetuning
    dev: null
    test: null
    text_column: null
    pair_column: null
    label_column: null
    encoding: utf-8
    dev_share: 0.15
    classifier_size: null
  presets: *classify_presets

finetune bio:
  settings: &bio
    <<: *finetuning
    hub_config: null
    text_column: null
    label_column: null
    encoding: utf-8
    split_seed: 42
    later_pieces: inside
    train.epochs: 10
  presets: &bio_presets
    default: {}
    paper:
      later_pieces: same
      grammar_init: random
      tagger: spacy
      train.lr: 2.0e-5
      train.grammar_lr: 1.0e-4
      train.warmup: 0.2

compare glue:
  settings: {<<: *glue, seeds: 3, variants: []}
  presets: *classify_presets

compare classify:
  settings: {<<: *classify, seeds: 3, variants: []}
  presets: *classify_presets

compare bio:
  settings: {<<: *bio, seeds: 3, variants: []}
  presets: *bio_presets
