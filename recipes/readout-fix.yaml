# The control, with a surface that reads more of the field.
extends: control.yaml
levers:
  readout_fix: on
