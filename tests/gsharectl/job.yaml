gpu: 1/4
time: 1:30:00
env:
  DATA: größe
  FAST: no
grid:
  lr: [0.10, 1e-3]
max-parallel: 2
command: |
  python train.py --lr "$lr"
