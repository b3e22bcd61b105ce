"""Training in memory: the loss, the optimizers, the step and its checkpoint."""
