# Which public encoder outlines polyps best? A linear head on each frozen encoder is trained on
# Kvasir-SEG, and is tested on its held-out images and on three other hospitals' sets.
# docs/outlines.md says where to obtain the data, and how the scores are computed.
dataset: kvasir-seg
datasets:
  kvasir-seg: {kind: kvasir-seg, root: data/Kvasir-SEG/images, outlines: data/Kvasir-SEG/masks}
  cvc-clinicdb:               # the frames of one sequence count as one case
    kind: cvc-clinicdb
    root: data/CVC-ClinicDB/Original
    outlines: data/CVC-ClinicDB/Ground Truth
  cvc-colondb: {kind: cvc-colondb, root: data/CVC-ColonDB/images, outlines: data/CVC-ColonDB/masks}
  etis: {kind: etis, root: data/ETIS-LaribPolypDB/images, outlines: data/ETIS-LaribPolypDB/masks}

pretrain: false
baselines: [resnet50, dinov2-small, dino-small, vit-small]
split: {val: 0.1, test: 0.2}
tasks:
  outline: {kind: segmentation}
evaluate:
  tasks: [outline]
  probes: [linear]
  external: [cvc-clinicdb, cvc-colondb, etis]
