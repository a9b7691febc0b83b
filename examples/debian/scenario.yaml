name: debian
description: Real programs in images that share Debian, Python and numpy
nodes:
  - {name: pi, count: 2, cpu: 1, memory: 1 GB, cache: 500 MB, bandwidth: 10 MB/s}
images:
  references: [example/base, example/python, example/words, example/numpy, example/solver]
workload: {file: tasks.csv}
