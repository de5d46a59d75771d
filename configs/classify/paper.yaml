# The SET paper's GLUE protocol.
dropout: 0.1
classifier_size: 768
train: {recipe: plain, batch_size: 32, epochs: 3, lr: [2.0e-5, 3.0e-5, 4.0e-5]}
