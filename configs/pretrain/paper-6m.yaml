# The SET paper's recipe at its stated size. The paper gives no learning rate or schedule, so we chose those.
model: {layers: 6, heads: 6, width: 144, dropout: 0.1, embeddings_from: corpus, start: paper}
objective: {mask_rate: 0.15, softmax: full, label_smoothing: 0.1, long_every: null}
train: {optimizer: adamw, betas: [0.9, 0.998], batch_size: 2048, steps: 113300, lr: 1.0e-3, warmup: 0.06, decay: 1.0}
