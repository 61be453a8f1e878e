// RUN: rm -rf %t && split-file %s %t && cd %t

// Each program becomes an entry point, and JAX's names for its arguments are kept.
// RUN: weft compile start.mlir twice.mlir --runtime=thunk --output=both.weft
// RUN: weft run both.weft --entry=start --output=x.npy
// RUN: weft run both.weft --entry=twice --inputs=x.npy | FileCheck %s --check-prefix=TWICE
// TWICE: f32[2] [2, 4]
// RUN: time_calls both.weft twice | FileCheck %s --check-prefix=LIST
// LIST: input params.w: f32[2]
// LIST: output result0: f32[2]
// RUN: not weft run both.weft 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: name one of the entry points start, twice (--entry)

// Other options compile the IR again.
// RUN: weft run both.weft --entry=twice --inputs=x.npy --runtime=reference \
// RUN:   | FileCheck %s --check-prefix=TWICE

// Code for a processor with more features is refused by the runtime, and compiled again by weft.
// RUN: weft compile twice.mlir --target=sapphirerapids --output=other.weft
// RUN: grep -q avx512_fp16 /proc/cpuinfo || \
// RUN:   not time_calls other.weft 2>&1 | FileCheck %s --check-prefix=LACKS
// LACKS: other.weft: {{.*}} sapphirerapids, and this processor {{.*}} lacks {{.*}}avx512fp16
// RUN: weft run other.weft --inputs=x.npy | FileCheck %s --check-prefix=TWICE
// RUN: weft compile other.weft --output=here.weft && time_calls here.weft
// RUN: not weft compile twice.mlir --target=znver --output=x.weft 2>&1 | grep 'did you mean znver'

// A file for a GPU is written without one. Elsewhere, its IR can still run.
// RUN: weft compile twice.mlir --runtime=gpu --target=sm_90 --output=gpu.weft
// RUN: grep -a '.target sm_90' gpu.weft
// RUN: weft run gpu.weft --inputs=x.npy --runtime=gpu-sim | FileCheck %s --check-prefix=TWICE
// RUN: weft run gpu.weft --inputs=x.npy --runtime=compiled | FileCheck %s --check-prefix=TWICE

// RUN: head -c 500 both.weft > cut.weft
// RUN: not weft run cut.weft 2>&1 | grep 'cut.weft: the compiled program is damaged or cut short'

// The example links no compiler, and gives the JIT's text. The prompt takes more than one chunk.
// RUN: ldd "$(which generate_text)" > libraries.txt && grep libweft_runtime libraries.txt
// RUN: not grep -E 'LLVM|MLIR|libweft\.' libraries.txt
// RUN: export_gpt %S/../models/data/gpt exported
// RUN: generate_text exported "$(seq -s ' ' 10 22)" 8 > deployed.txt
// RUN: weft generate --weights=%S/../models/data/gpt --prompt="$(seq -s ' ' 10 22)" \
// RUN:   --tokens=8 --temperature=0 --json \
// RUN:   | python3 %S/Inputs/bytes_of.py %S/../models/data/gpt/tokenizer.json | cmp - deployed.txt

//--- start.mlir
func.func @main() -> tensor<2xf32> {
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return %x : tensor<2xf32>
}

//--- twice.mlir
func.func @main(%w: tensor<2xf32> loc("params['w']")) -> tensor<2xf32> {
  %twice = stablehlo.add %w, %w : tensor<2xf32>
  return %twice : tensor<2xf32>
}
