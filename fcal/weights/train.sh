#!/usr/bin/env bash
# Simulates the training samples and trains the shipped FCAL models.
# Usage: bash train.sh SAMPLE_DIRECTORY WEIGHTS_DIRECTORY
set -euo pipefail
sample_directory=$1
weights_directory=$2
# The weights depend on the order of floating-point sums, and thus on the thread count and the device.
export OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES=

simulate_sample() { # SAMPLE_NAME ARGUMENTS...
    sciglass-opt fcal simulate "${@:2}" --seed 900002 --output "$sample_directory/$1-training.h5"
}

train_model() { # ROLE MODEL_NAME SAMPLE_NAME OPTIONS...
    sciglass-opt fcal train "$1" "$sample_directory/$3-training.h5" \
        --output "$weights_directory/$1-$2.safetensors" --dir "$sample_directory/trainings" "${@:4}"
}

simulate_sample gun gun --events 240000
simulate_sample narrow gun --photons --energy 1:2 --events 60000
simulate_sample omega omega --events 30000

train_model classifier patch gun
train_model classifier timing gun --inputs timing
train_model classifier all omega --inputs all
for kind in autoregressive gan; do
    train_model generator "$kind" gun --kind "$kind"
    train_model generator "$kind-narrow" narrow --kind "$kind" --energy 1:2 --cut 0.05
done
