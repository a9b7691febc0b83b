name: demo
description: 80 tasks over 20 images shaped like Docker Hub's, on four small nodes
seed: 1
nodes:
  - {name: pi, count: 4, cpu: 4, memory: 2 GB, cache: 1 GB, bandwidth: 5 MB/s}
images: {generator: dockerhub, count: 20, seed: 1}
workload:
  generator: batch
  count: 80
  zipf: 0.8
  duration: {uniform: [5, 25]}
  cpu: {choice: [0.5, 1]}
  memory: 256 MB
scale: {size: 0.04, time: 0.04}
