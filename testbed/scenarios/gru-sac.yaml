name: gru-sac
description: 2,000 slots of requests with deadlines on 15 nodes (for a real run, --set workload.slots=15)
seed: 1
# The cluster and the catalogue stay the same under every seed; the requests are drawn afresh.
nodes:
  - name: edge
    count: 15
    seed: 42
    cpu: {uniform: [3, 6.5], step: 0.01}
    memory: {uniform: [80 GB, 180 GB], step: 1 GB}
    cache: {uniform: [450 MB, 600 MB], step: 1 MB}
    bandwidth: {uniform: [2 MB/s, 6 MB/s]}
    compute_power: {choice: [5, 6, 7, 8, 9, 10]}
    transfer_power: 0.00017
    x: {uniform: [0, 100]}
    y: {uniform: [0, 100]}
images: {generator: gru-sac, count: 50, seed: 42}
workload: {generator: gru-sac, slots: 2000, least: 2, most: 20}
slot: 1
cpu_sharing: split
radio: {snr: 7.5968e-6, path_loss: 2}  # 0.23 / 174², as in the authors' code
time_weight: 1
scale: {size: 0.25, time: 2, cpu: 0.015, memory: 0.002}
