#!/usr/bin/env bash
# The body of the dist_ and slurm_ scripts: launch.sh torchrun|slurm train|test ARGUMENTS...
set -euo pipefail
tools=$(cd "$(dirname "$0")" && pwd)
launcher=$1 job=$2
shift 2

usage() {
    sed -n 's/^# //p' "$tools/${launcher/torchrun/dist}_$job.sh" >&2
    exit 2
}

# torch's C++ side warns from every process, across the bars. Piped logs keep its warnings.
if [[ -t 2 ]]; then export TORCH_CPP_LOG_LEVEL=${TORCH_CPP_LOG_LEVEL:-ERROR}; fi

python=$("$(command -v python || command -v python3)" "$tools/environment.py")

if [[ $launcher == slurm ]]; then
    (($# >= 4)) || usage
    [[ $job == train ]] && fourth=--work-dir=$4 || fourth=$4
    gpus=${GPUS:-4}
    per_node=${GPUS_PER_NODE:-$gpus}
    # shellcheck disable=SC2086  # SRUN_ARGS holds several words.
    exec srun -p "$1" --job-name="$2" --gres="gpu:$per_node" --ntasks="$gpus" --ntasks-per-node="$per_node" \
        --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 ${SRUN_ARGS:-} \
        "$python" -u "$tools/$job.py" "$3" "$fourth" --launcher=slurm "${@:5}"
fi

[[ $job == train ]] && files=1 || files=2
processes=${*:files+1:1}
[[ $processes =~ ^[1-9][0-9]*$ ]] || usage
# Without a GPU the processes share the cores. torchrun would give each a single thread.
if [[ ! -e /dev/nvidiactl ]]; then
    share=$(($(getconf _NPROCESSORS_ONLN) / processes))
    export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((share > 0 ? share : 1))}
fi
# One machine takes any free port. Several machines have to know the port beforehand.
if [[ ${NNODES:-1} == 1 && -z ${PORT:-} ]]; then
    meeting=(--standalone --local-addr=127.0.0.1)
else
    meeting=(--nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}")
    meeting+=(--master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}")
fi
exec "$python" -m torch.distributed.run "${meeting[@]}" --nproc-per-node="$processes" \
    "$tools/$job.py" "${@:1:files}" --launcher=pytorch "${@:files+2}"
