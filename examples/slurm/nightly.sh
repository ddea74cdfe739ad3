#!/usr/bin/env bash
# Fuzzes as a Slurm job array on a shared folder, which is kept from night to night, and then merges:
#   nightly.sh CORPUS SHARDS SECONDS [FUZZ ARGS...]            lastbit fuzz, for SECONDS in all
#   nightly.sh CORPUS SHARDS SECONDS pytest [PYTEST ARGS...]   your test suite, for SECONDS each check
# It prints the number of the merging job, which fails if there is a finding, if a test failed, or if no shard
# ran. LASTBIT and PYTEST name the programs, and MINUTES is a shard's time limit. sbatch's own variables, such
# as SBATCH_PARTITION and SBATCH_GPUS, apply.
set -euo pipefail

case ${1:-} in
  --shard)
    shard=$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT
    if [[ ${4:-} == pytest ]]; then
      # A test may fail before it reaches lastbit, and a shard may be killed, so each has to say that it passed.
      srun "$PYTEST" --lastbit-fuzz="$3" --lastbit-corpus="$2" --lastbit-shard="$shard" "${@:5}"
      touch "$2/logs/shard-$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID.passed"
    else
      # A finding is for the merge to report. The step gets Slurm's SIGTERM, and ends with its state saved.
      srun "$LASTBIT" fuzz --corpus "$2" --time "$3" --jobs "${SLURM_CPUS_PER_TASK:-1}" --shard "$shard" \
        "${@:4}" || (($? == 1))
    fi
    exit
    ;;
  --merge) # CORPUS ARRAY SHARDS_OF_PYTEST
    status=0
    "$LASTBIT" merge --corpus "$2" --json "$2/report.json" --junit "$2/report.xml" --html "$2/report.html" ||
      status=$?
    for ((shard = 1; shard <= $4; shard++)); do
      [[ -e $2/logs/shard-$3-$shard.passed ]] && continue
      echo "pytest did not pass in shard $shard: see $2/logs/shard-$3-$shard.log" >&2
      ((status != 0)) || status=2
    done
    exit "$status"
    ;;
esac

if (($# < 3)) || [[ ! $2 =~ ^[1-9][0-9]*$ || ! $3 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 CORPUS SHARDS SECONDS [FUZZ ARGS... | pytest PYTEST ARGS...]" >&2
  exit 2
fi

# find_program VARIABLE NAME: the nodes get its whole path.
find_program() {
  local path
  if ! path=$(command -v "${!1:-$2}"); then
    echo "$0: $2 was not found. Put it on PATH, or set $1" >&2
    exit 2
  fi
  export "$1=$path"
}

find_program LASTBIT lastbit
minutes=$(($3 / 60 + 5))
pytest_shards=0
if [[ ${4:-} == pytest ]]; then
  find_program PYTEST pytest
  minutes=480 # The number of checks is not known here.
  pytest_shards=$2
fi
corpus=$(realpath -m -- "$1")
logs=${corpus//%/%%}/logs
mkdir -p "$corpus/logs"

array=$(sbatch --parsable --job-name lastbit-fuzz --array "1-$2" --cpus-per-task "${CPUS_PER_SHARD:-1}" \
  --time "${MINUTES:-$minutes}" --requeue --output "$logs/shard-%A-%a.log" "$0" --shard "$corpus" "${@:3}")
array=${array%%;*}
sbatch --parsable --job-name lastbit-merge --dependency "afterany:$array" --time 10 \
  --output "$logs/merge-%j.log" "$0" --merge "$corpus" "$array" "$pytest_shards"
