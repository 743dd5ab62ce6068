# Every setting, with its default. Override them in a study file:
#     snakemake --configfile study.yaml
# Mappings are merged and lists are replaced. Paths are relative to the working directory.
# The defaults are sized for a laptop; workflow/studies/real-colon.yaml has the paper's sizes.

studies: [stride]

dataset: phantom              # names an entry of datasets; the other entries are not checked
datasets:                     # kinds: phantom, sheet, real-colon (docs/data.md)
  phantom: {kind: phantom, patients: 20, seconds: 60}

strides: [1, 30]              # frames between a clip's frames; "0.5s" gives seconds
seeds: [0, 1, 2]

split:                        # used only where the data set brings no split of its own
  val: 0.2                    # share of patients
  test: 0.3
  seed: 0

frames:
  size: auto                  # side of the stored square, in pixels; auto follows clip.size
  quality: 90                 # JPEG quality of the stored frames

clip:
  frames: 16
  size: 64                    # pixels; a multiple of 32

pretrain:
  model: tiny                 # tiny, small, base, large
  steps: 150
  batch_size: 16              # clips per step, over all GPUs
  learning_rate: auto         # the peak, not scaled by batch size; auto: 1.5e-4, or 3e-3 for tiny
  min_learning_rate: 1.0e-5
  warmup: 0.1                 # share of the steps
  weight_decay: 0.05
  betas: [0.9, 0.95]
  max_gradient_norm: null     # null: no clipping
  mask_ratio: 0.9             # share of places hidden from the encoder
  decoder_mask_ratio: 0.5     # 0.25, 0.5 or 0.75; 0 gives VideoMAE v1
  normalise_targets: true     # false: reconstruct raw pixels
  tubelet: 2                  # frames per token
  repeats: 1                  # crops and masks per decoded clip, within batch_size
  frame_budget: null          # train on this many frames, from the middle of each video; null: all
  precision: auto             # auto: bf16 on a GPU that has it, else float32; or float32, bf16

evaluate:
  hop: 1s                     # between the centres of evaluation clips, in frames or seconds
  label_rule: any             # when a clip counts as "polyp": any, centre or fraction
  label_fraction: 0.5         # the least share of polyp frames, for the rule "fraction"
  guard_seconds: 0            # polyp-free frames this close to a polyp count as unlabelled
  probe:
    c: [0.001, 0.01, 0.1, 1]  # inverse L2 strengths; the validation split chooses one
    balanced: true            # weigh the classes equally
  matrix: true                # every encoder at every stride, on the same clips
  matrix_label_rule: centre   # the other rules make labels differ between the matrix's columns

baselines: [untrained, colour]  # names entries of encoders
encoders:                       # kinds: untrained, colour, timm, huggingface, saved
  untrained: {kind: untrained}
  colour: {kind: colour}
  dinov2-small: {kind: huggingface, name: facebook/dinov2-small}
  resnet50: {kind: timm, name: resnet50.a1_in1k}

controls:                     # diagnostics; never part of Table 1
  in_sample: true             # the healthy Gaussian, fitted on the clips that it scores
  shuffled_labels: true
  shuffled_frames: true       # this and the next cost one more embedding pass each
  repeated_frames: true
  identity: true              # probes for the video and the site
  effective_rank: true

statistics:
  min_patients: 5             # with fewer test patients, no interval is given
  primary:                    # the one comparison that is not exploratory
    metric: auroc             # of the polyp probe: auroc, average_precision or f1
    strides: auto             # [reference, other]; auto: the smallest and the largest
    eval_stride: auto         # its column of the matrix; auto: the reference stride

umap:
  max_clips: 4000             # test clips per panel; more are subsampled

device: auto                  # auto, cpu, cuda
compute:                      # nothing here makes a finished job run again
  threads: auto               # per training or embedding job; auto: 1 for tiny on a CPU, else 16
  workers: auto               # loader processes per training process
  compile: true               # torch.compile, on CUDA only
  checkpoint_seconds: 300
  embed_batch_size: 32
