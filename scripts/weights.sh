#!/bin/bash
# Remakes the weights that ship, in about four minutes of one core. Run it from the checkout.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# SCENARIO POLICY EPISODES, then KEY=VALUE for the method, or --set=KEY=VALUE for the scenario.
train() {
  local scenario=$1 policy=$2 episodes=$3 options=() word
  for word in "${@:4}"; do
    if [[ $word == --* ]]; then options+=("$word"); else options+=(--tune "$word"); fi
  done
  .venv/bin/testbed train "$scenario" --policy "$policy" --episodes "$episodes" --evaluate 0 \
    "${options[@]}" --out "$work/$scenario.$policy.npz"
  cp "$work/$scenario.$policy.npz" controller/learning/trained/
}

for policy in gru-sac sac; do
  train demo $policy 25 batch=256 updates=40 actor_rate=0.0003 critic_rate=0.001 temperature=0.05
done
for policy in gru-ppo ppo; do
  train demo $policy 15 batch=250 actor_rate=0.001 gae=0
done
train demo dqn 15 batch=256 updates=40 actor_rate=0.001 epsilon=0.2
train demo shared-ppo 20
train demo ojts 5 updates=90

train gru-sac gru-sac 14 --set=workload.slots=1000 --set=time_weight=3 \
  discount=0 temperature=0.5 batch=500 updates=60 critic_rate=0.002
train gru-sac shared-ppo 30 --set=workload.slots=500

train ojts ojts 30 updates=90
