# The light hardly jumps, so both strides learn the label, and neither should win.
dataset: steady
datasets:
  steady: {kind: world, name: steady}
strides: [1, 30]
clip: {frames: 4, size: 32}
pretrain: {steps: 250, learning_rate: 1.0e-3, mask_ratio: 0.75}
evaluate: {tasks: [ramp], probes: [linear], hop: 15, label_rule: centre}
