# For seconds: a small field without coupling, a hidden layer, and two of a compressor's models for it to weigh.
extends: bare.yaml
field: {modes: 8, width: 16, coupling: 0, max_rms: 100}
train:
  steps: 256
  lanes: 32
  lr: 1.5e-2
  weight_decay: 0.1
levers:
  free_atoms: on
  selective_leak: on
  deep_field: {hidden: 64}
  ngram_counts: on
  recall: {window: 1024}
  muon: {embedding_lr: 0.08}
