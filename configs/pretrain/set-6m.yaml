# The recommended recipe at the SET paper's stated size.
model: {layers: 6, heads: 6, width: 144, dropout: 0.0, embeddings_from: corpus, start: tuned}
objective: {mask_rate: 0.3, softmax: sampled, long_every: 20}
train: {optimizer: muon, betas: [0.9, 0.98], batch_size: 128, steps: 40000, lr: 3.0e-3, warmup: 0.02, decay: 0.6}
