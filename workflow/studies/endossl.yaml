# The EndoSSL paper's experiment on public data: its "Pub" rows, low-shot curves and ablations.
# Cholec80 needs a registration with CAMMA, and PolypsSet is at doi:10.7910/DVN/FCBUOR.
studies: [msn]
dataset: cholec80
datasets:
  cholec80: {kind: cholec80, root: data/cholec80}
  polypsset: {kind: polypsset, root: data/PolypsSet}

msn:
  phases: {dataset: cholec80}
  polyps: {dataset: polypsset}
  size: 224
  seeds: [0, 1, 2]            # a verdict needs three
  ablation_seeds: [0]         # Table 2 gets no verdicts, and most of the pre-training is its own
  pretrain:
    model: small
    start: dino-small
    epochs: 200
    batch_size: 1024          # the paper had 16 TPUs; docs/cluster.md shows how to ask for GPUs
    learning_rate: 3.0e-4
    momentum: 0.996
    prototypes: 1000
    head_width: 2048
    focal_size: 96
  rows:
    - {name: MSN-S}
    - {name: MSN-B, start: dino-base}
    - {name: MSN-L, model: large, start: null, learning_rate: 1.0e-3}   # DINO has no ViT-L
  supervised: [resnet50, vit-small, dino-small]   # DINO is MSN's start, so it isolates MSN
  frozen: [dino-small]
  finetune: {epochs: 30, batch_size: 256, learning_rate: [3.0e-5, 1.0e-4, 5.0e-4]}
  temporal: {epochs: 30, learning_rate: [3.0e-5, 1.0e-4, 5.0e-4, 1.0e-3], weight_decay: [0, 1.0e-5, 5.0e-5]}
  panels:
    training_length:
      - {name: "scratch, 10 epochs", start: null, learning_rate: 1.0e-3, epochs: 10}
      - {name: "scratch, 100 epochs", start: null, learning_rate: 1.0e-3, epochs: 100}
      - {name: "scratch, 200 epochs", start: null, learning_rate: 1.0e-3, epochs: 200}
      - {name: "scratch, 500 epochs", start: null, learning_rate: 1.0e-3, epochs: 500}
      - {name: "DINO, 10 epochs", epochs: 10}
      - {name: "DINO, 100 epochs", epochs: 100}
      - {name: "DINO, 200 epochs", epochs: 200}
      - {name: "DINO, 500 epochs", epochs: 500}
