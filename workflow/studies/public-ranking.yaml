# Which public encoder is best overall? Each is frozen, and ranked over five public data sets.
# docs/ranking.md has the recipe. A data set that is missing gets a message on where to obtain it.
dataset: real-colon
datasets:
  real-colon:
    kind: real-colon
    root: data/real-colon
    download: true            # false, if you hold the folders or the archives already
    delete_archives: true     # each goes once its frames are stored, so that 200 GB suffice
    archives_on_disk: 3
  cholec80: {kind: cholec80, root: data/cholec80}
  polypsset: {kind: polypsset, root: data/PolypsSet}
  kvasir-seg: {kind: kvasir-seg, root: data/Kvasir-SEG/images, outlines: data/Kvasir-SEG/masks}
  cp-child: {kind: cp-child, root: data/CP-CHILD/CP-CHILD-A}

pretrain: false
baselines: [resnet50, dinov2-small, dino-small, dino-base, mae-base, deit3-base]
clip: {frames: 1}
split: {folds: null}
tasks:
  polyp: {level: frame}
  phase: {dataset: cholec80, level: frame}
  polyp_type: {dataset: polypsset, level: box}
  outline: {dataset: kvasir-seg, kind: segmentation}
  child: {dataset: cp-child, columns: [class]}
evaluate:
  tasks: [polyp, phase, polyp_type, outline, child]
  probes: [linear]
  hop: 1s
