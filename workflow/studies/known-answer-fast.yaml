# The light jumps at every frame, so only stride 30 can learn the label.
dataset: fast
datasets:
  fast: {kind: world, name: fast}
strides: [1, 30]
clip: {frames: 4, size: 32}
pretrain: {steps: 250, learning_rate: 1.0e-3, mask_ratio: 0.75}
evaluate: {tasks: [ramp], probes: [linear], hop: 15, label_rule: centre}
