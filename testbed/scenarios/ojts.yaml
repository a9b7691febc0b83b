name: ojts
description: OJTS's setting, cut to 90 s - 40 requests a second and DAG jobs on five nodes with four services
seed: 1
# The paper gives no node sizes, images or container layout: those are ours. Every image is a service's, so none is pulled.
nodes:
  - {name: edge-1, cpu: 32, memory: 100 GB, cache: 20 GB, bandwidth: 1 Gbit/s}
  - {name: edge-2, cpu: 48, memory: 100 GB, cache: 20 GB, bandwidth: 1 Gbit/s}
  - {name: edge-3, cpu: 64, memory: 100 GB, cache: 20 GB, bandwidth: 1 Gbit/s}
  - {name: edge-4, cpu: 80, memory: 100 GB, cache: 20 GB, bandwidth: 1 Gbit/s}
  - {name: edge-5, cpu: 96, memory: 100 GB, cache: 20 GB, bandwidth: 1 Gbit/s}
images: {generator: dockerhub, count: 4, seed: 1}
services:
  - {name: face-recognition, image: app-1, cpu: 3, memory: 2 GB, target: 3}
  - {name: object-detection, image: app-2, cpu: 3, memory: 2 GB, target: 5}
  - {name: image-processing, image: app-3, cpu: 5, memory: 4 GB, target: 10}
  - {name: search, image: app-4, cpu: 1, memory: 2 GB, target: 2}
# The paper's full length is a span of 1800 and a count of 60.
workload:
  - generator: requests
    span: 90
    rate: 40
    services:
      # Rounded up to the step, these are the tenths from 0.5 to 1, 1 to 2, 2 to 4 and 0.5 to 1.2.
      face-recognition: {duration: {uniform: [0.4, 1], step: 0.1}}
      object-detection: {duration: {uniform: [0.9, 2], step: 0.1}}
      image-processing: {duration: {uniform: [1.9, 4], step: 0.1}}
      search: {duration: {uniform: [0.4, 1.2], step: 0.1}}
  - {generator: jobs, count: 3, gap: 30, max_instances: 20, max_duration: 60}
slot: 0.2
scale: {size: 0.01, time: 0.3, cpu: 0.05, memory: 0.02}
