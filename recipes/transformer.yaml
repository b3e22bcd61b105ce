# A peer: the transformer of cap folding's source, with the field silenced.
extends: bare.yaml
levers:
  transformer: on
