#!/usr/bin/env bash
# Runs a command on a Dask cluster that fills one allocation, with a worker in each task:
#     sbatch --ntasks 32 riemdask.sbatch riemdask map cube.zarr --model crops.model -o crops.tif
#SBATCH --job-name riemdask
#SBATCH --ntasks 8
#SBATCH --cpus-per-task 1
#SBATCH --mem-per-cpu 3G
#SBATCH --time 02:00:00
set -euo pipefail
: "${1:?Give the command to run, such as: riemdask map ...}"
: "${SLURM_MEM_PER_CPU:?Ask for memory with --mem-per-cpu, in place of --mem}"

# All nodes must see this folder. Only its owner can read it.
private=$(mktemp --directory "${RIEMDASK_SHARED:-$HOME}/.riemdask-$SLURM_JOB_ID-XXXXXX")
finish() {
    rm -r "$private"
    # Workers first: they would log the loss of their scheduler as a failure.
    for part in $workers $scheduler; do
        kill "$part" 2>/dev/null && wait "$part" || true
    done
}
workers= scheduler=
trap finish EXIT

# Without TLS, the scheduler would run the code of anyone who can reach it.
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=riemdask \
    -keyout "$private/tls.key" -out "$private/tls.crt" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$private/tls.crt"
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/tls.crt"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/tls.key"
done
# Workers keep freed memory for their next batch.
export MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432

shared=(--scheduler-file "$private/scheduler.json" --protocol tls --dashboard-address 127.0.0.1:0)
if [[ -n ${RIEMDASK_INTERFACE:-} ]]; then
    shared+=(--interface "$RIEMDASK_INTERFACE")
fi

dask scheduler "${shared[@]}" --port 0 --preload riemdask.engine.tls_repair &
scheduler=$!
until [[ -s $private/scheduler.json ]]; do
    kill -0 "$scheduler"  # Ends the job if the scheduler has failed.
    sleep 1
done
DASK_SCHEDULER_ADDRESS=$(python -c 'import json, sys; print(json.load(sys.stdin)["address"])' \
    <"$private/scheduler.json")
export DASK_SCHEDULER_ADDRESS

cores=$SLURM_CPUS_PER_TASK
(
    srun --cpus-per-task "$cores" --kill-on-bad-exit=0 --wait 0 \
        dask worker "${shared[@]}" --nthreads "$cores" \
        --memory-limit "$((SLURM_MEM_PER_CPU * cores))MiB" &
    trap 'kill $!; wait; exit' TERM
    if ! wait $!; then  # The command would wait for a worker until the time limit.
        echo "error: No worker is left. The lines above say why." >&2
        kill $$
    fi
) &
workers=$!

"$@"
