# Is it the stride, the objective or the read-out? And does the encoder learn anatomy?
# It trains 18 encoders, and shares its frames and six encoders with real-colon.yaml.
dataset: real-colon
datasets:
  real-colon:
    kind: real-colon
    root: data/real-colon
    download: true            # false, if you hold the folders or the archives already
    delete_archives: true     # each goes once its frames are stored, so that 200 GB suffice
    archives_on_disk: 3
strides: [1, 30, "1+30"]
seeds: [0, 1, 2]
sweep: {pretrain.objective: [videomae, vjepa]}
baselines: [untrained]
clip: {frames: 16, size: 224}
pretrain:
  model: small
  batch_size: 16
  steps: 31250
evaluate:
  tasks: [polyp, section]
  probes: [linear, knn, attentive]
  hop: 1s
probes:
  attentive: {epochs: 3}      # the encoder runs again in each
