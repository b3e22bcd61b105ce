# What other recipes are held against: a leaky field, its fingerprint, and the last two bytes.
data:
  source: dialogues
train:
  lr: 1e-2
levers:
  field_leak: on
  fingerprint: on
  last_atom: on
