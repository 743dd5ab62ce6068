# The light is still and the ramp flips at every frame,
# so each stride wins on its own clips, and neither overall.
dataset: flicker
datasets:
  flicker: {kind: world, name: flicker}
strides: [1, 30]
clip: {frames: 4, size: 32}
pretrain: {steps: 250, learning_rate: 1.0e-3, mask_ratio: 0.75}
evaluate: {tasks: [ramp], probes: [linear], hop: 15, label_rule: centre}
