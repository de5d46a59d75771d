# Goes on pretraining a 6-layer MiniLM with the grammar embedding added. It needs no cluster.
model: {continue_from: sentence-transformers/all-MiniLM-L6-v2, dropout: 0.0, start: tuned}
objective: {mask_rate: 0.3, softmax: sampled, long_every: 20}
train: {optimizer: muon, betas: [0.9, 0.98], batch_size: 64, steps: 1000, lr: 3.0e-4, warmup: 0.1, decay: 1.0}
