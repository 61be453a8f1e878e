#!/usr/bin/env bash
# Checks weft's results on this machine's GPU, and then times it beside JAX and torch.compile.
#
#   ./run.sh [--max-autotune] [--seconds=LIMIT] [NAME...]
#
# It ends within the limit, 290 s unless one is given: what has not finished is marked "late".
# PYTHON names the peers' Python, and OUT a folder for the logs. The status is 1 unless every check
# passes.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=/dev/null
source "$here/contents.sh"  # RUNTIME, CHECKED, TIMED and LOOPS.

limit=290 modes=(default reduce-overhead) names=()
for word in "$@"; do
  if [[ $word == --max-autotune ]]; then
    modes+=(max-autotune)
  elif [[ $word =~ ^--seconds=([1-9][0-9]{0,5})$ ]]; then
    limit=${BASH_REMATCH[1]}
  elif [[ $word =~ ^[a-z0-9_]+$ && " ${CHECKED[*]} " == *" $word "* ]]; then
    names+=("$word")
  else
    sed -n '2,8s/^# \?//p' "$0" >&2
    echo "The names: ${CHECKED[*]}" >&2
    exit 2
  fi
done
((${#names[@]})) || names=("${CHECKED[@]}")
python=${PYTHON:-python3}
logs=$(mktemp -d "${OUT:-${TMPDIR:-/tmp}}/weft-gpu-XXXXXX") || exit 1
has_module() { "$python" -c "import importlib.util as u; assert u.find_spec('$1')" 2>/dev/null; }

# CUDA's libraries may have come with PyTorch or JAX, rather than with the Toolkit.
libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if has_module nvidia.cu13; then
  libraries+=:$("$python" -c 'import nvidia.cu13 as m; print(list(m.__path__)[0])')/lib
fi

# job SHARE LOG COMMAND...: leaves its output in LOG.out, or else "late" or "failed". It gets that
# percentage of the limit at most, so that one hang does not cost all the other results.
job() {
  local most=$(($1 * limit / 100)) log=$logs/$2 left=$((limit - SECONDS)) status=124
  shift 2
  ((left < most)) || left=$most
  if ((left > 0)); then
    timeout --signal=KILL --foreground "$left" "$@" >"$log.out" 2>"$log.log"
    status=$?
  fi
  case $status in
    0) ;;
    124 | 137 | 142) echo late >"$log.out" ;;
    *) echo failed >"$log.out" ;;
  esac
  return $status
}
runner=(env "LD_LIBRARY_PATH=$libraries" "$here/runner")
result() { tail -n 1 "$logs/$1.out" 2>/dev/null; }

device=$("${runner[@]}" device "$RUNTIME") || exit 1
echo "Device: $device"
echo "Logs: $logs"

# The driver compiles each program's PTX on one core, so several are checked at once.
for name in "${names[@]}"; do
  while (($(jobs -pr | wc -l) >= $(nproc) / 2 + 1)); do wait -n; done
  job 40 "$name.check" "${runner[@]}" check "$here/programs/$name" &
done
wait
status=0 timed=()
printf '\n| program | against the CPU |\n| --- | --- |\n'
for name in "${names[@]}"; do
  verdict=$(result "$name.check")
  if [[ $verdict != right* ]]; then
    status=1
    verdict="${verdict^^}: $(head -n 1 "$logs/$name.check.log" 2>/dev/null)"
  elif [[ " ${TIMED[*]} " == *" $name "* ]]; then
    timed+=("$name")
  fi
  echo "| $name | $verdict |"
done

for name in "${timed[@]}"; do
  job 15 "$name.weft" "${runner[@]}" time "$here/programs/$name" 0.5
done

# The peers all compile at once, and are then timed one at a time.
peers=()
has_module jax && has_module optax && peers+=(jax)
has_module torch && peers+=("${modes[@]/#/torch.compile-}")
for name in "${timed[@]}"; do
  for peer in "${peers[@]}"; do
    [[ $peer != jax && " ${LOOPS[*]} " == *" $name "* ]] && continue
    job 100 "$name.$peer" "$python" -B "$here/peers/gpu_peer.py" "$peer" "$name" "$RUNTIME" \
      "$logs/lock" $((limit - SECONDS)) &
  done
done
wait

echo
[[ $RUNTIME == gpu ]] || echo "A rehearsal on the CPU: these times say nothing of a GPU."
echo "Milliseconds for a steady call. Matmuls are in full f32, or in bf16 where the name says so."
((${#peers[@]})) || echo "$python has neither PyTorch nor JAX with Optax."
printf '\n| program | weft |' && printf ' %s |' "${peers[@]}" speed-up
printf '\n| --- | ---: |' && printf ' ---: |%.0s' "${peers[@]}" speed-up
echo
for name in "${timed[@]}"; do
  times=()
  for who in weft "${peers[@]}"; do times+=("$(result "$name.$who")"); done
  printf '| %s ' "$name" "${times[@]}"
  printf '%s\n' "${times[@]}" | awk -v runtime="$RUNTIME" '
    NR == 1 { weft = $1 + 0; next }
    $1 + 0 > 0 && (!best || $1 + 0 < best) { best = $1 + 0 }
    END { print "|", (runtime == "gpu" && weft && best ? sprintf("%.2fx", best / weft) : ""), "|" }'
done
printf '\nIt took %d s.\n' "$SECONDS"
exit $status
