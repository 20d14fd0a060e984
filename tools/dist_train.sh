#!/usr/bin/env bash
# Usage: dist_train.sh CONFIG N [FLAGS]. Reads NNODES, NODE_RANK, MASTER_ADDR and PORT (on one machine, any free one).
exec "$(dirname "$0")/launch.sh" torchrun train "$@"
