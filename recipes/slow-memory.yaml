# The head, with its trunk trained to recall earlier bytes.
extends: slow-readout.yaml
levers:
  slow_readout: {memory_loss: 0.1}
