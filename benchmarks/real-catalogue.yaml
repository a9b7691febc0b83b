name: real-catalogue
description: A batch over 60 Docker Hub images of Zipf popularity, on eight nodes with unequal links
nodes:
  - {name: node, count: 8, cpu: 4, memory: 4 GB, cache: 2 GB, bandwidth: {uniform: [2 MB/s, 10 MB/s]}}
# Layer digests and sizes of Docker's official images. They are not part of this repository.
images: {file: ../../shared/data/dockerhub-layers.csv, sample: 60}
workload:
  generator: batch
  count: 200
  zipf: 1
  cpu: {uniform: [0.5, 1]}
  duration: {uniform: [2, 20]}
  memory: 128 MB
scale: {size: 0.01, time: 0.05}
