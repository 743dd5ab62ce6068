# Does pre-training on colonoscopy video beat the public model? DINOv2-S goes on with MSN on
# REAL-Colon's training patients. docs/continuing.md has the recipe, also for your own archive.
dataset: real-colon
datasets:
  real-colon:
    kind: real-colon
    root: data/real-colon
    download: true            # false, if you hold the folders or the archives already
    delete_archives: true     # each goes once its frames are stored, so that 200 GB suffice
    archives_on_disk: 3
  # archive: {kind: sheet, videos: archive.csv}

seeds: [0, 1, 2]
baselines: [resnet50]
clip: {frames: 1}
pretrain:
  objective: msn
  start: dinov2-small
  datasets: [real-colon]      # add archive, to train on your own videos too
  skip: [blank, frozen, blurred]
  every: 1s
  epochs: 20
  batch_size: 256
tasks:
  polyp: {level: frame}
  where: {kind: localisation, columns: [polyp], every: 1s}
evaluate:
  tasks: [polyp, where]
  probes: [linear]
  hop: 1s
  checkpoints: [0.25, 0.5]
