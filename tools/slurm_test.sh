#!/usr/bin/env bash
# Usage: slurm_test.sh PARTITION JOB_NAME CONFIG CKPT [FLAGS]. Reads GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS.
exec "$(dirname "$0")/launch.sh" slurm test "$@"
