// RUN: rm -rf %t && split-file %s %t && cd %t

// Results are printed, or saved as .npy files or safetensors.
// RUN: weft run start.mlir --output=count.npy,step.npy
// RUN: weft run step.mlir --inputs=count.npy,step.npy | FileCheck %s --check-prefix=RUNS
// RUNS: result0
// RUNS-SAME: f32[2] [1.5, 2.5]
// RUNS: result1
// RUNS-SAME: f32[] 1

// Exactly three calls, each on the results of the last. The other donated argument stays as it was.
// RUN: weft bench step.mlir --inputs=count.npy,step.npy --feed_back=1 --calls=3 --json \
// RUN:   --output=last.npy,other.npy --runtime=thunk --threads=1 | FileCheck %s --check-prefix=JSON
// JSON: {"compile_ms":{{.*}},"first_ms":{{.*}},"median_ms":{{.*}},"calls":3,{{.*}}"kernels":{{.*}},"temp_bytes":{{.*}},"runtime":"thunk","threads":1,"fusion":true
// RUN: weft run step.mlir --inputs=last.npy,other.npy | FileCheck %s --check-prefix=FED
// FED: [3.5, 4.5]

// RUN: weft bench step.mlir --min_time=0s | FileCheck %s --check-prefix=RANDOM
// RANDOM: median {{.*}} ms, of 3 calls
// RUN: weft run step.mlir --check --output=results.safetensors 2>&1 | FileCheck %s --check-prefix=AGREE
// AGREE: settings agree with the reference

// Every graph-level dump runs again.
// RUN: weft run step.mlir --inputs=count.npy,step.npy --dump_to=dump --nocache
// RUN: for file in dump/*/*.mlir; do \
// RUN:   weft run $file --inputs=count.npy,step.npy | FileCheck %s --check-prefix=RUNS || exit 1; done

// No output takes the place of an input, or of another output.
// RUN: weft compile step.mlir --output=step.weft && ln -s step.mlir link && cp step.mlir compare.html
// RUN: cksum step.* count.npy compare.html > sums
// RUN: for words in 'run step.mlir --inputs=count.npy,step.npy --output=new.npy,./count.npy' \
// RUN:     'run step.mlir --check --output=link' 'run start.mlir --output=new.npy,new.npy' \
// RUN:     'bench step.mlir --inputs=count.npy,step.npy --output=step.npy,new.npy' \
// RUN:     'bench step.weft --output=step.weft' 'bench compare.html --compare=fusion --out=.' \
// RUN:     'compile start.mlir link --output=step.mlir' 'compile step.weft --output=step.weft' \
// RUN:     'opt step.mlir --output=link'; do \
// RUN:   not weft $words 2>&1 | grep 'would overwrite' || exit 1; done
// RUN: cksum step.* count.npy compare.html | diff - sums

// A program is UTF-8 unless --encoding says otherwise.
// RUN: printf '// \323\362\356\352\n' | cat - start.mlir > cyrillic.mlir
// RUN: for words in run 'bench --calls=1' opt 'compile --output=cyrillic.weft'; do \
// RUN:   not weft $words cyrillic.mlir 2>&1 | grep '0xD3 at offset 3 .* --encoding' && \
// RUN:   weft $words cyrillic.mlir --encoding=windows-1251 || exit 1; done

// RUN: not weft run step.mlir --inputs=step.npy,count.npy 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: arg0 is f32[], but the program takes f32[2]
// RUN: not weft run step.mlir 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: takes 2 arguments, but --inputs gives 0
// RUN: not weft run step.mlir --inputs=results.safetensors 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: has no tensor arg0; the program takes 2, named arg0 to arg1, but the file has 'result0'
// RUN: not weft run start.mlir --output=one.npy 2>&1 | FileCheck %s --check-prefix=OUTPUT
// OUTPUT: has 2 results, but --output names 1
// RUN: not weft bench step.mlir --feed_back=3 2>&1 | FileCheck %s --check-prefix=FEED
// FEED: --feed_back=3 is too many
// RUN: not weft bench step.mlir --min_time=soon 2>&1 | FileCheck %s --check-prefix=TIME
// TIME: such as 2s
// RUN: not weft run missing.mlir 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: missing.mlir
// RUN: not weft bnech 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: did you mean bench?
// RUN: for mistake in --rutnime=thunk -runtime=thunk --runtime=thnuk --matmul-precision=bf16 \
// RUN:     --matmul_precision=BF16 --opt=auto --disable=hoits --fusion=flase --dump=x; do \
// RUN:   not weft run start.mlir $mistake 2>&1 | grep 'did you mean' || exit 1; done
// RUN: not weft train --model=gpt-tyni --data=synthetic 2>&1 | grep 'did you mean gpt-tiny'
// RUN: weft help opt | FileCheck %s --check-prefix=HELP
// RUN: weft opt --help | FileCheck %s --check-prefix=HELP
// HELP: Examples:
// HELP: Flags:
// HELP: --passes=
// HELP: --runtime=
// HELP: expand

//--- start.mlir
func.func @main() -> (tensor<2xf32>, tensor<f32>) {
  %count = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %step = stablehlo.constant dense<0.5> : tensor<f32>
  return %count, %step : tensor<2xf32>, tensor<f32>
}

//--- step.mlir
func.func @main(%count: tensor<2xf32> {tf.aliasing_output = 0 : i32},
                %step: tensor<f32> {jax.buffer_donor = true}) -> (tensor<2xf32>, tensor<f32>) {
  %steps = stablehlo.broadcast_in_dim %step, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %next = stablehlo.add %count, %steps : tensor<2xf32>
  %twice = stablehlo.add %step, %step : tensor<f32>
  return %next, %twice : tensor<2xf32>, tensor<f32>
}
