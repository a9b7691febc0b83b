name: cloudfit
description: CloudFIT's load experiment - 50 tasks burn CPU on four nodes, two of which are half busy with other work
seed: 1
nodes:
  - {name: quiet, count: 2, cpu: 1, memory: 3.75 GB, cache: 10 GB, bandwidth: 100 Mbit/s, warm: [app-1]}
  - {name: loaded, count: 2, cpu: 1, memory: 3.75 GB, cache: 10 GB, bandwidth: 100 Mbit/s, warm: [app-1]}
images: {generator: dockerhub, count: 1, seed: 1}
# The paper gives no task length; 14 s follows from its makespan.
workload: {generator: batch, count: 50, work: 14, cpu: 1, memory: 256 MB}
faults:
  - {at: 0, kind: load, node: loaded, cpu: 0.5}
scale: {size: 0.01, time: 0.1, cpu: 0.2, memory: 0.1}
