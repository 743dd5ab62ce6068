# What `make` runs: many short videos, and enough steps for pre-training to beat its start.
datasets:
  phantom: {patients: 160, seconds: 8}
strides: [1, 30]
clip: {frames: 4, size: 64}
pretrain: {steps: 1000, learning_rate: 1.0e-3, mask_ratio: 0.75}
evaluate: {hop: 10}
