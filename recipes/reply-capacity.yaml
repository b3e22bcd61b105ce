# The capacity control of `reply`: the same head over modes that remember nothing.
extends: reply.yaml
levers:
  leak_spectrum: off
  field_leak: on
  slow_readout: {modes: [5, 6, 7, 8, 9, 10, 11]}
