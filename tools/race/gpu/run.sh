#!/usr/bin/env bash
# Checks weft's results on this machine's GPU, and times it beside JAX and torch.compile. Then, for
# as long as time is left, it runs a slice of the conformance cases, and the sweep.
#
#   ./run.sh [--max-autotune] [--seconds=LIMIT] [NAME...] [-- WEFT_FLAG...]
#
# It ends within the limit, 560 s unless one is given: what has not finished is marked "late".
# Names restrict it to those programs. With flags for weft, it compiles the programs again.
# PYTHON names the peers' Python, and OUT a folder for the logs. The status is 1 after a wrong result.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=/dev/null
source "$here/contents.sh"  # RUNTIME, CHECKED, TIMED and LOOPS.

limit=560 modes=(default reduce-overhead) names=() flags=()
while (($#)); do
  word=$1
  shift
  if [[ $word == -- ]]; then
    flags=("$@")
    break
  elif [[ $word == --max-autotune ]]; then
    modes+=(max-autotune)
  elif [[ $word =~ ^--seconds=([1-9][0-9]{0,5})$ ]]; then
    limit=${BASH_REMATCH[1]}
  elif [[ $word =~ ^[a-z0-9_]+$ && " ${CHECKED[*]} " == *" $word "* ]]; then
    names+=("$word")
  else
    sed -n '2,9s/^# \?//p' "$0" >&2
    echo "The names: ${CHECKED[*]}" >&2
    exit 2
  fi
done
is_whole=$((${#names[@]} == 0))
((is_whole == 0)) || names=("${CHECKED[@]}")
python=${PYTHON:-python3}
logs=$(mktemp -d "${OUT:-${TMPDIR:-/tmp}}/weft-gpu-XXXXXX") || exit 1
has_module() { "$python" -c "import importlib.util as u; assert u.find_spec('$1')" 2>/dev/null; }

# CUDA's libraries may have come with PyTorch or JAX, rather than with the Toolkit.
libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if has_module nvidia.cu13; then
  libraries+=:$("$python" -c 'import nvidia.cu13 as m; print(list(m.__path__)[0])')/lib
fi

# The wheel needs no installing. What is unpacked stays out of the logs.
work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
"$python" -m zipfile -e "$here"/weft-*.whl "$work/site" && chmod +x "$work/site/weft/native/weft"
weft=$work/site/weft/native/weft
export WEFT_CACHE_DIR=$work/cache
with_weft=(env "LD_LIBRARY_PATH=${libraries#"$here/lib"}" "PYTHONPATH=$work/site"
  "WEFT_FLAGS=--runtime=$RUNTIME ${flags[*]}")
cp -r "$here/programs" "$work/programs"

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

check() {
  local folder=$work/programs/$1
  if ((${#flags[@]})); then
    rm "$folder/program.weft" && gunzip "$folder/program.mlir.gz"
    job 20 "$1.check" "${with_weft[@]}" "$weft" compile "$folder/program.mlir" \
      "--output=$folder/program.weft" || return
  fi
  job 25 "$1.check" "${runner[@]}" check "$folder"
}

# The driver compiles each program's PTX on one core, so several are checked at once.
for name in "${names[@]}"; do
  while (($(jobs -pr | wc -l) >= $(nproc) / 2 + 1)); do wait -n; done
  check "$name" &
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
  job 10 "$name.weft" "${runner[@]}" time "$work/programs/$name" 0.5
done

# The peers all compile at once, and are then timed one at a time.
peers=()
has_module jax && has_module optax && peers+=(jax-on-weft jax)
has_module torch && peers+=("${modes[@]/#/torch.compile-}")
for name in "${timed[@]}"; do
  for peer in "${peers[@]}"; do
    [[ $peer != jax* && " ${LOOPS[*]} " == *" $name "* ]] && continue
    job 100 "$name.$peer" "${with_weft[@]}" "$python" -B "$here/peers/gpu_peer.py" "$peer" "$name" \
      "$RUNTIME" "$logs/lock" $(((limit - SECONDS) * (is_whole ? 60 : 100) / 100)) &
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
  printf '%s\n' "${times[@]}" | awk -v runtime="$RUNTIME" -v first="${peers[0]:-}" '
    NR == 1 { weft = $1 + 0; next }
    NR == 2 && first == "jax-on-weft" { next }
    $1 + 0 > 0 && (!best || $1 + 0 < best) { best = $1 + 0 }
    END { print "|", (runtime == "gpu" && weft && best ? sprintf("%.2fx", best / weft) : ""), "|" }'
done

# report SHARE TITLE COMMAND...: shows the last lines of its output, though it ends early.
report() {
  local seconds=$(((limit - SECONDS) * $1 / 100)) log=$logs/$2.log
  printf '\nThe %s:\n' "$2"
  shift 2
  timeout --signal=KILL --foreground $((seconds > 0 ? seconds : 1)) "${with_weft[@]}" "$@" >"$log" 2>&1
  case $? in 0) ;; 124 | 137) echo late >>"$log" ;; *) status=1 ;; esac
  tail -n 22 "$log"
}
if ((is_whole)) && [[ -d $here/conformance ]] && has_module numpy; then
  report 50 conformance "$python" -B "$here/conformance/conformance.py" --weft "$weft" --every 23 \
    --folder "$work/cases" -- "--runtime=$RUNTIME" "${flags[@]}"
fi
if ((is_whole)) && has_module jax; then
  [[ $RUNTIME == gpu ]] && sweep=(--peer=cuda) || sweep=(math transpose)
  report 100 sweep "$python" -B "$here/peers/sweep.py" --cases=2 "${sweep[@]}"
fi
printf '\nIt took %d s.\n' "$SECONDS"
exit $status
