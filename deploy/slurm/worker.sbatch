#!/usr/bin/env bash
# Works on a submitted sweep, and gives the allocation back when the sweep ends:
#   sbatch --array=1-8 --gpus-per-node=1 deploy/slurm/worker.sbatch SWEEP [flags of 'handoff worker']
# It takes HANDOFF_STORE, HANDOFF_REDIS and their credentials from the environment of sbatch.
#SBATCH --job-name=handoff
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Slurm may signal up to a minute early, and a drain takes up to 28 s.
#SBATCH --signal=B:USR1@90
set -uo pipefail

sweep=${1:?name the sweep, by the ID that handoff submit printed}
shift
: "${HANDOFF_STORE:?set it to s3://bucket/prefix, or to a folder that the nodes share}"
if [ "${SLURM_ARRAY_TASK_COUNT:-1}" -gt 1 ]; then
  : "${HANDOFF_REDIS:?the tasks of an array need a Redis server}"
fi

flags=("--threads=${SLURM_CPUS_PER_TASK:-1}")
if [ "${SLURM_GPUS_ON_NODE:-0}" -gt 0 ]; then
  flags+=("--gpus=$(seq -s, 0 $((SLURM_GPUS_ON_NODE - 1)))")
fi

# SIGTERM (pre-emption, scancel) needs no requeue from here; the time limit does.
requeue=false
trap 'requeue=true' USR1
trap : TERM

# Coordinators keep no state, so each task brings its own and none depends on another.
handoff coordinator --listen=off &
coordinator=$!
handoff worker "${flags[@]}" "$@" &
worker=$!
handoff wait "$sweep" &
follower=$!

# The first to end, or a signal, decides the exit code.
wait -n
code=$?

# The worker saves checkpoints on its first signal, and a second SIGTERM would kill it. Slurm may be
# sending it one, so let that arrive and use SIGINT, whose repeats a background command ignores.
sleep 1
while kill -INT "$coordinator" "$worker" "$follower" 2>/dev/null; do # until all three are gone
  sleep 0.5
done

if $requeue; then
  # The last task of an array shares its job ID with the whole array.
  task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
  exec scontrol requeue "${task:-$SLURM_JOB_ID}"
fi
exit "$code"
