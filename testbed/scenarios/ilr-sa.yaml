name: ilr-sa
description: The ILR-SA paper's batch of 200 containers, with images of 2 to 12 GB, on eight unequal devices
seed: 1
nodes: {generator: ilr-sa, cache_share: 0.7, bandwidth: 10 MB/s}
images: {generator: ilr-sa}
workload: {generator: ilr-sa, count: 200}
scale: {size: 0.002, time: 0.01}
