# Every setting, with its default and its meaning. docs/concepts.md explains the words.
# Override them in study.yaml, or in any file that you give to --configfile.
# Mappings are merged and lists are replaced. Paths are relative to the working directory.
# The defaults are sized for a laptop; workflow/studies/real-colon.yaml has the paper's sizes.
# A study of the phantom has those of workflow/studies/demonstration.yaml, which says when.

studies: [stride]             # what the default target makes: stride, msn or both

dataset: phantom              # names an entry of datasets; the other entries are not checked
datasets:                     # kinds: phantom, world, sheet, images, and those in docs/public-data.md
  phantom: {kind: phantom, patients: 20, seconds: 60}

strides: [1, 30]              # frames between a clip's frames; "0.5s" gives seconds, and
                              # "1+30" trains on both
seeds: [0, 1, 2]              # each is one more run of whatever is trained; a verdict needs three

split:                        # used where the data set brings no split of its own, or with folds
  val: 0.2                    # share of patients
  test: 0.3                   # share of patients; the rest train
  seed: 0                     # of the draw of patients
  folds: auto                 # 5, site or published: cross-validation (docs/statistics.md); null: one
                              # fixed split; auto: 5 with pretrain: false and 10 or more patients, if
                              # no split is brought or saved and test is not set (docs/own-data.md)

different_people: []          # data sets and encoders whose patients are other people, though their
                              # ids are equal or nearly equal to others (docs/stride-study.md)

frames:
  size: auto                  # side of the stored square, in pixels; auto: clip.size or msn.size,
                              # and a second copy for each baseline that takes larger frames; with
                              # pretrain: false, the largest input of any encoder
  least_size: 32              # with size: auto, no frames are stored smaller than this
  quality: 90                 # JPEG quality of the stored frames

clip:
  frames: 16                  # 1, if all encoders take images; the strides then collapse to one
  size: 64                    # pixels; a multiple of 32

pretrain:                     # false: train nothing, and compare the baselines
  objective: videomae         # vjepa, msn (docs/objectives.md), or your own as "my_module:Thing";
                              # msn takes the keys of msn.pretrain below, and every (default: 1s)
  model: tiny                 # tiny, small, base, large
  start: null                 # an entry of encoders to go on from; null: from scratch. It becomes a
                              # row, and gives msn gentler defaults (docs/continuing.md)
  datasets: []                # entries of datasets to train on; []: dataset. Of one that a task
                              # uses, only the training patients (docs/continuing.md)
  skip: []                    # stretches not to train on: any of blank, frozen and blurred
  steps: 150                  # updates of the weights
  batch_size: 16              # clips per step, over all GPUs
  learning_rate: auto         # the peak, not scaled by batch size; auto: 1.5e-4, or 3e-3 for tiny
  min_learning_rate: 1.0e-5   # where its cosine decay ends
  warmup: 0.1                 # share of the steps
  layer_decay: null           # each block's rate as a share of the next one's, such as 0.9; null: off
  head_warmup: null           # share of the steps in which only the new head learns; null: none
  weight_decay: 0.05          # AdamW's
  betas: [0.9, 0.95]          # AdamW's
  max_gradient_norm: null     # null: no clipping
  mask_ratio: 0.9             # share of places hidden from the encoder
  decoder_mask_ratio: 0.5     # 0.25, 0.5 or 0.75; 0 gives VideoMAE v1
  normalise_targets: true     # false: reconstruct raw pixels
  tubelet: 2                  # frames per token
  repeats: 1                  # crops and masks per decoded clip, within batch_size
  frame_budget: null          # train on this many frames, from the middle of each video; null: all
  precision: auto             # auto: bf16 on a GPU that has it, fp16 on another, float32 on a CPU

sweep: {}                     # lists for keys of pretrain or clip: {pretrain.mask_ratio: [0.75, 0.9]}

evaluate:
  tasks: [polyp, brightness]  # columns of the labels, or entries of tasks; the first is the primary one
  probes: [linear, euclidean, mahalanobis]  # entries of probes
  layers: last                # all: also probe every block of each encoder
  metrics: []                 # besides each task's usual ones; your own as "my_module:thing"
  external: []                # entries of datasets that are only scored, such as another hospital's
  false_alarms_per_minute: 1  # the rate at which all encoders' detections are compared
  hop: 1s                     # between the centres of evaluation clips, in frames or seconds
  label_rule: any             # when a clip is positive in a yes/no label: any, centre or fraction
  label_fraction: 0.5         # the least share of positive frames, for the rule "fraction"
  guard_seconds: 0            # negative frames this close to a positive one count as unlabelled
  probe:                      # the linear probe
    # Inverse L2 strengths. The validation split chooses one.
    c: [1.0e-4, 0.001, 0.01, 0.1, 1, 10, 100, 1000, 10000]
    balanced: true            # weigh the classes equally
  matrix: true                # every encoder at every stride, on the same clips
  matrix_label_rule: centre   # the other rules make labels differ between the matrix's columns
  low_shot:                   # also fit each probe with the labels of only some training patients
    fractions: []             # their shares, such as [0.1, 0.25, 0.5]
    draws: 3                  # random choices of those patients; all encoders get the same
  checkpoints: []             # shares of pre-training at which to keep an encoder, and score it on val
  operating_point: {}         # {sensitivity: 0.9} or {specificity: 0.9}, reached on val; {}: the best F1
  subgroups: []               # columns of the video sheet by which to break the scores down

tasks: {}                     # needed only where the labels do not tell (docs/own-question.md)

probes:                       # each list is a grid, and the validation split chooses from it
  knn: {k: 20, temperature: 0.07}  # k training samples vote; a lower temperature favours the nearest
  attentive:                  # one learned query on the frozen encoder's tokens
    epochs: 10                # passes over the training samples; the validation split picks the best
    batch_size: 32            # samples per step
    learning_rate: [3.0e-4, 1.0e-3, 3.0e-3]  # the peak
    weight_decay: [0.01, 0.4] # AdamW's
    depth: 1                  # each more adds a transformer block before the query
    heads: auto               # auto: about 64 channels each
    balanced: true            # weigh the classes equally; not in a multilabel task
    precision: auto           # as in pretrain
  temporal:                   # MS-TCN, over a video's sequence of embeddings; keys as above
    epochs: 10
    learning_rate: [3.0e-3, 5.0e-4]
    weight_decay: [0]
    stages: 2                 # each refines the answer of the one before
    layers: 9                 # in a stage; each doubles how far it sees
    channels: 64              # of each layer
    causal: true              # false: it also sees the future
  finetune:                   # the whole encoder and a linear layer; keys as above
    epochs: 3
    batch_size: 32
    learning_rate: [1.0e-3, 3.0e-4]
    weight_decay: [1.0e-5]
    precision: auto
    grey: auto                # turn one image in five grey; auto: only if stored fine-tunings did

baselines: [untrained, colour]  # names entries of encoders
encoders:                       # docs/encoders.md lists the kinds
  untrained: {kind: untrained}
  colour: {kind: colour}
  msn: {kind: msn}
  dinov2-small: {kind: huggingface, name: facebook/dinov2-small}
  resnet18: {kind: timm, name: resnet18.a1_in1k}
  resnet50: {kind: timm, name: resnet50.a1_in1k}
  vit-small: {kind: timm, name: vit_small_patch16_224.augreg_in1k}
  dino-small: {kind: timm, name: vit_small_patch16_224.dino}
  dino-base: {kind: timm, name: vit_base_patch16_224.dino}
  mae-base: {kind: timm, name: vit_base_patch16_224.mae}
  deit3-base: {kind: timm, name: deit3_base_patch16_224.fb_in1k}
  mocov3-base: {kind: checkpoint, path: weights/mocov3-vit-b.pth}
  ibot-base: {kind: checkpoint, path: weights/ibot-vit-b.pth}

controls:                     # diagnostics; never part of Table 1
  in_sample: true             # the healthy Gaussian, fitted on the clips that it scores
  shuffled_labels: true       # shifted in time within each video, 20 times
  shuffled_frames: true       # this and the next cost one more embedding pass each
  repeated_frames: true
  identity: true              # probes for the video and the site
  effective_rank: true

statistics:
  min_patients: 5             # with fewer test patients, no interval is given
  margin: null                # a difference too small to matter; allows "equivalent" and "not worse"
  primary:                    # the one comparison that is not exploratory
    metric: auto              # of the first task and probe; auto: auroc, or the task's own if not binary
    strides: auto             # [reference, other]; auto: the smallest and the largest
    eval_stride: auto         # its column of the matrix; auto: the mean of the two strides' columns

umap:
  max_clips: 4000             # test clips per panel; more are subsampled

report:                       # changing these only rewrites the tables, figures and pages
  width: page                 # of tables and figures: page (12.1 cm), column (8 cm), or such as 17cm
  pixels: true                # false: no frames, and no names of videos or patients
  names:                      # what to call a data set, encoder, objective, task or probe
    real-colon: REAL-Colon
    cholec80: Cholec80
    polypsset: PolypsSet
    kvasir-seg: Kvasir-SEG
    cvc-clinicdb: CVC-ClinicDB
    cvc-colondb: CVC-ColonDB
    etis: ETIS-Larib
    cp-child: CP-CHILD

msn:                          # the EndoSSL study; workflow/studies/endossl.yaml has the paper's sizes
  phases:                     # labels of whole frames; null leaves this task out
    dataset: auto             # an entry of datasets; auto: the one named by dataset
    label: phase              # the column of the labels
    every: 1s                 # between the frames that are used
    unlabelled: null          # an entry of datasets, for rows whose corpus is not train
  polyps:                     # labels of boxes, which are cut out; null leaves this task out
    dataset: auto             # as in phases
    label: polyp_type         # as in phases
    every: auto               # frames between the boxes that are used; auto: 1, or 5 on the phantom
    margin: 0                 # added on each side of a box, as a share of its size
    unlabelled: null          # as in phases
  size: 64                    # pixels
  seeds: [0]                  # as above, for this study
  ablation_seeds: auto        # those of Table 2; auto: the same
  public_weights: auto        # false: what needs them reads "not run"; auto: false on the phantom

  pretrain:
    model: tiny               # tiny, small, base, large; a start brings its own architecture
    start: null               # an entry of encoders; null: from scratch
    corpus: train             # the videos that it sees: train, unlabelled or both
    epochs: 4                 # passes over the corpus
    batch_size: 32            # images per step, over all GPUs
    learning_rate: 1.0e-3     # the peak
    warmup: 0.075             # share of the steps
    layer_decay: null         # as in pretrain above
    head_warmup: null         # as in pretrain above
    weight_decay: [0.01, 0.01]  # at the start, and what it moves towards
    max_gradient_norm: 3      # gradients are clipped to this
    momentum: 0.95            # of the target network, at first; auto: 0.996, or less in a short run
    prototypes: 100           # learned clusters, to which the views of an image are assigned
    head_width: 256           # of the hidden layers between the encoder and the prototypes
    mask_ratio: 0.5           # share of the global anchor's patches that are dropped
    focal_views: 4            # small crops of each image
    focal_size: 32            # pixels; auto: 96 of every 224, in whole patches
    temperature: 0.1          # of the anchors' assignments
    target_temperature: 0.025 # of the target's; lower is sharper
    sinkhorn: true            # balance the use of the prototypes over each batch
    me_max: 1                 # weight of the mean-entropy term
    jitter: true              # colour jitter and greyscale
    flip: true                # random mirroring
    blur: true                # random blur
    precision: auto           # as in pretrain above

  # The rows of Table 1.
  rows: [{name: MSN}]         # each is pretrain with any keys overridden, such as model: base
  supervised: [untrained, resnet50, vit-small]  # entries of encoders, trained end to end
  frozen: [dino-small]                          # entries of encoders, probed as they are

  # Each list is a grid. Every trial is kept, and the validation split chooses one.
  # The keys are those of evaluate.probe, probes.finetune and probes.temporal.
  linear: {c: [0.001, 0.01, 0.1, 1], balanced: false}
  finetune:
    epochs: 3
    batch_size: 32
    learning_rate: [1.0e-3, 3.0e-4]
    weight_decay: [1.0e-5]
    precision: auto
    grey: auto
  temporal:
    epochs: 10
    learning_rate: [3.0e-3, 5.0e-4]
    weight_decay: [0]
    stages: 2
    layers: 9
    channels: 64
    causal: true
    features: frozen          # of an MSN row: frozen or finetuned

  low_shot:                   # the first of rows, against the first of supervised that can run
    fractions: [0.125, 0.25, 0.5, 0.75, 1]  # of the training videos; [] leaves it out
    draws: 3                  # random choices of those videos

  # The entries of panels that Table 2 shows.
  ablations: [prototypes, random_masking, focal_views, augmentation, training_length, collapse, initial_weights]
  panels:                     # a cell overrides keys of pretrain, or names a frozen encoder
    prototypes:
      - {name: 10, prototypes: 10}
      - {name: 100, prototypes: 100}
      - {name: 1000, prototypes: 1000}
      - {name: 10000, prototypes: 10000}
    random_masking:
      - {name: 0%, mask_ratio: 0}
      - {name: 50%, mask_ratio: 0.5}
      - {name: 70%, mask_ratio: 0.7}
      - {name: 90%, mask_ratio: 0.9}
    focal_views:
      - {name: 0, focal_views: 0}
      - {name: 2, focal_views: 2}
      - {name: 4, focal_views: 4}
      - {name: 8, focal_views: 8}
    augmentation:
      - {name: "jitter, flip, blur", jitter: true, flip: true, blur: true}
      - {name: "jitter, flip", jitter: true, flip: true, blur: false}
      - {name: "jitter, blur", jitter: true, flip: false, blur: true}
      - {name: "flip, blur", jitter: false, flip: true, blur: true}
    training_length:
      - {name: "scratch, 1 epoch", start: null, epochs: 1}
      - {name: "scratch, 2 epochs", start: null, epochs: 2}
      - {name: "scratch, 4 epochs", start: null, epochs: 4}
      - {name: "scratch, 8 epochs", start: null, epochs: 8}
      - {name: "DINO, 1 epoch", start: dino-small, epochs: 1}
      - {name: "DINO, 2 epochs", start: dino-small, epochs: 2}
      - {name: "DINO, 4 epochs", start: dino-small, epochs: 4}
      - {name: "DINO, 8 epochs", start: dino-small, epochs: 8}
    collapse:
      - {name: "Sinkhorn, me-max", sinkhorn: true, me_max: 1}
      - {name: Sinkhorn, sinkhorn: true, me_max: 0}
      - {name: neither, sinkhorn: false, me_max: 0}
    initial_weights:
      - {name: MAE, frozen: mae-base}
      - {name: supervised, frozen: deit3-base}
      - {name: MoCo v3, frozen: mocov3-base}
      - {name: iBOT, frozen: ibot-base}
      - {name: DINO, frozen: dino-base}

device: auto                  # auto, cpu, cuda
compute:                      # nothing here makes a finished job run again
  threads: auto               # per training or embedding job; auto: 1 for tiny on a CPU, else 16
  workers: auto               # threads that decode for each GPU; auto: all but one
  compile: true               # torch.compile, on CUDA only
  checkpoint_seconds: 300     # between saves while training
  embed_batch_size: 32        # clips that are embedded at once
  grids_gb: 8                 # of tokens that an encoder keeps for several fits of outlines or boxes
  recompute: auto             # activations, in the backward pass; auto: if the GPU lacks the memory
  request_memory: true        # false, for a cluster that refuses --mem
  longest_hours: 24           # that a cluster job asks for
