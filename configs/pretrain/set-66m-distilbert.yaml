# Goes on pretraining DistilBERT, which has the SET paper's 6 layers of width 768, with the grammar embedding added.
# The run is short and slow to learn, with DistilBERT's own mask rate and dropout, so that it forgets little.
model: {continue_from: distilbert/distilbert-base-uncased, dropout: 0.1, start: tuned}
objective: {mask_rate: 0.15, softmax: full, long_every: 20, validation_pairs: 512}
train: {optimizer: adamw, betas: [0.9, 0.98], batch_size: 32, steps: 250, lr: 2.0e-5, warmup: 0.1, decay: 1.0}
