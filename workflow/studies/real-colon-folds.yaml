# real-colon.yaml with every patient tested once, which finds much smaller differences. It trains 30
# encoders, and shares its frames with the other REAL-Colon studies.
dataset: real-colon
datasets:
  real-colon:
    kind: real-colon
    root: data/real-colon
    download: true            # false, if you hold the folders or the archives already
    delete_archives: true     # each goes once its frames are stored, so that 200 GB suffice
    archives_on_disk: 3

strides: [1, 30]
split: {folds: 5}
seeds: [0, 1, 2]
baselines: [untrained, colour, dinov2-small]
clip: {frames: 16, size: 224}
pretrain:
  model: small
  batch_size: 16
  learning_rate: 1.5e-4
  steps: 31250                # 20 passes over 400,000 frames, in clips of 16
  # frame_budget: 400000      # the paper's "400 K frames"; it does not say which ones
evaluate: {hop: 1s}
