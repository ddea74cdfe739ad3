#!/usr/bin/env bash
# Fuzzes as a Slurm job array on a shared folder, then merges: nightly.sh CORPUS SHARDS SECONDS [FUZZ ARGS...]
# It prints the number of the merging job, which fails if there is a finding or if no shard ran. LASTBIT names
# the program, and sbatch's own variables, such as SBATCH_PARTITION and SBATCH_GPUS, apply.
set -euo pipefail

case ${1:-} in
  --shard)
    # A finding is for the merge to report. The step gets Slurm's SIGTERM, and ends with its state saved.
    srun "$LASTBIT" fuzz --corpus "$2" --time "$3" --jobs "${SLURM_CPUS_PER_TASK:-1}" \
      --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "${@:4}" || (($? == 1))
    exit
    ;;
  --merge) exec "$LASTBIT" merge --corpus "$2" --json "$2/report.json" --junit "$2/report.xml" --html "$2/report.html" ;;
esac

if (($# < 3)) || [[ ! $2 =~ ^[1-9][0-9]*$ || ! $3 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 CORPUS SHARDS SECONDS [FUZZ ARGS...]" >&2
  exit 2
fi
if ! LASTBIT=$(command -v "${LASTBIT:-lastbit}"); then
  echo "$0: lastbit was not found. Put it on PATH, or set LASTBIT" >&2
  exit 2
fi
export LASTBIT
corpus=$(realpath -m -- "$1")
logs=${corpus//%/%%}/logs
mkdir -p "$corpus/logs"

shards=$(sbatch --parsable --job-name lastbit-fuzz --array "1-$2" --cpus-per-task "${CPUS_PER_SHARD:-1}" \
  --time $(($3 / 60 + 5)) --requeue --output "$logs/shard-%A-%a.log" "$0" --shard "$corpus" "${@:3}")
sbatch --parsable --job-name lastbit-merge --dependency "afterany:${shards%%;*}" --time 10 \
  --output "$logs/merge-%j.log" "$0" --merge "$corpus"
