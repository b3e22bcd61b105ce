# A peer: a 256-wide LSTM, with the field silenced.
extends: bare.yaml
levers:
  lstm: on
