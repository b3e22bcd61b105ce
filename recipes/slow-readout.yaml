# The spectrum, with a head of their own on its slow modes.
extends: spectrum.yaml
levers:
  slow_readout: on
