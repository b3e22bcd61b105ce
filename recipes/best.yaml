# For a minute: `fast`, wider and for longer.
extends: fast.yaml
train: {steps: 1200, lanes: 64, lr: 8e-3}
levers:
  deep_field: {hidden: 128}
  muon: {embedding_lr: 0.05}
