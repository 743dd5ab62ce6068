# What `make` runs: enough patients and steps for pre-training to beat the untrained network.
#
# These replace the defaults in a study of the phantom, unless it has a stride above 60 or sets any
# of: clip, encoders, the phantom's patients or seconds, or pretrain's model, objective, start or
# tubelet. Its own settings go on top.
datasets:
  phantom: {kind: phantom, patients: 400, seconds: 3}
  long-phantom: {kind: phantom, patients: 20, seconds: 60}
frames: {least_size: 64}    # for the pictures in the report
clip: {frames: 2, size: 32}
pretrain: {steps: 1800, learning_rate: 5.0e-4, tubelet: 1, mask_ratio: 0.5, decoder_mask_ratio: 0}
evaluate: {hop: 6}
msn:                # phases need time to follow one another
  phases: {dataset: long-phantom}
  polyps: {dataset: long-phantom}
