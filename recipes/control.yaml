# What other recipes are held against: a leaky field, its fingerprint, and the last two bytes.
data:
  source: dialogues
train:
  steps: 1000
  lr: 1e-2
levers:
  field_leak: on
  fingerprint: on
  last_atom: on
