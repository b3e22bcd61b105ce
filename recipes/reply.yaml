# The head, trained through, with the reply rewarded. It needs a corpus with replies.
extends: slow-readout.yaml
levers:
  slow_readout: {train_trunk: true}
  reply_weight: on
