# The recommended recipe at the SET paper's stated width.
model: {layers: 6, heads: 6, width: 768, dropout: 0.0, embeddings_from: corpus, start: tuned}
objective: {mask_rate: 0.3, softmax: full, long_every: 20}
train: {optimizer: muon, betas: [0.9, 0.98], batch_size: 2048, steps: 50000, lr: 1.0e-3, warmup: 0.02, decay: 0.6}
