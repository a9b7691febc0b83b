name: sjf-qmw
description: SJF-QMW's heavy case, cut to 400 slots - three sizes of virtual machine overload one pool
seed: 1
nodes:
  - {name: pool, cpu: 12, memory: 32 GiB, resources: {disk: 4000 GB}, cache: 10 GB, bandwidth: 1 Gbit/s, warm: [app-1]}
images: {generator: dockerhub, count: 1, seed: 1}
workload:
  generator: vms
  span: 400 # the paper's span and horizon are 65536
  step: 1
  types:
    - {cpu: 8, memory: 32 GiB, resources: {disk: 1690 GB}, rate: 0.08, duration: {pareto: 4, shape: 0.7, step: 1}}
    - {cpu: 4, memory: 30.5 GiB, resources: {disk: 420 GB}, rate: 0.08, duration: {pareto: 4, shape: 0.7, step: 1}}
    - {cpu: 4, memory: 7.5 GiB, resources: {disk: 1690 GB}, rate: 0.24, duration: {pareto: 4, shape: 0.7, step: 1}}
slot: 1
horizon: 400
scale: {size: 0.01, time: 0.15, cpu: 0.1, memory: 0.002}
