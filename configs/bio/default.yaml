# Span data sets are small, and need more passes than GLUE.
train: {epochs: 10}
