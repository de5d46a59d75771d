# Data sets of spans are small, so they need more epochs than GLUE's tasks.
train: {epochs: 10}
