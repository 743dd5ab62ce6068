# The light jumps every 30 frames, so only stride 1 can learn the label.
dataset: slow
datasets:
  slow: {kind: world, name: slow}
strides: [1, 30]
clip: {frames: 4, size: 32}
pretrain: {steps: 250, learning_rate: 1.0e-3, mask_ratio: 0.75}
evaluate: {tasks: [ramp], probes: [linear], hop: 15, label_rule: centre}
