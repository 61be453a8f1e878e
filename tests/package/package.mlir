// Installs weft, moves the installation, and builds examples/plugin against that alone.
// REQUIRES: install
// RUN: rm -rf %t && mkdir -p %t && cd %t
// RUN: %cmake --install %build --prefix first && mv first prefix
// RUN: (cd prefix/include/weft && find . -name '*.h' | LC_ALL=C sort) | diff %S/headers.txt -
// RUN: not grep -rl -e '#include .absl' -e '#include .llvm' prefix/include
// RUN: %cmake -G Ninja -S prefix/share/doc/weft/examples/plugin -B build \
// RUN:   -DCMAKE_PREFIX_PATH=%t/prefix -DCMAKE_CXX_COMPILER=%cxx && %cmake --build build
// RUN: export PATH=%t/prefix/bin:$PATH example=prefix/share/doc/weft/examples/plugin/softplus.mlir
// RUN: ldd prefix/bin/weft | grep 'libweft_runtime.* => %t/prefix/'

// The libraries for FFTs and LAPACK move with it.
// RUN: weft run %S/../deploy/numerics.mlir | grep -c 'f32\[\] 20$' | grep -x 2

// The pass changes the result on every runtime, the plug-in's own included.
// RUN: weft run $example | FileCheck %s --check-prefix=PLAIN
// PLAIN: [0.313261{{.*}}, 0.693147{{.*}}, inf]
// RUN: export plugin=--plugin=build/libexample_plugin.so
// RUN: for runtime in compiled reference tape; do weft run $example $plugin --runtime=$runtime \
// RUN:   | FileCheck %s --check-prefix=STABLE || exit 1; done
// STABLE: [0.313261{{.*}}, 0.693147{{.*}}, 100]
// RUN: weft opt $example $plugin --passes=stable-softplus | grep stablehlo.maximum
// RUN: not weft run $example --runtime=tape 2>&1 | grep "the runtime 'tape' is none of"
// RUN: not weft run %s $plugin --runtime=tape 2>&1 | grep -e '--runtime=tape: cannot run custom_call'

// The kernel runs in a traced loop with its gradient, in StableHLO, and from a compiled file.
// RUN: WEFT_FLAGS="$plugin --dump_to=dump" build/fit_with_kernel
// RUN: cat dump/*/*-schedule.txt | grep '^  lambert_w_gradient ('
// RUN: not build/fit_with_kernel 2>&1 | grep "no plug-in has added the kernel 'lambert_w'"
// RUN: weft compile %s $plugin --output=w.weft && weft run w.weft $plugin \
// RUN:   | FileCheck %s --check-prefix=OMEGA
// OMEGA: f32[] 0.567143
// RUN: weft run %s $plugin --check
// RUN: not weft run w.weft 2>&1 | grep "no plug-in has added the kernel 'lambert_w'"
// RUN: not weft run %s 2>&1 | grep 'does not support the custom call @lambert_w'

// RUN: not weft run %s --plugin=missing.so 2>&1 | grep 'cannot load the plug-in: ./missing.so'
// RUN: not weft run %s --plugin="$(echo prefix/lib*/libweft_runtime.so)" 2>&1 | grep 'is no plug-in'

func.func @main() -> tensor<f32> {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %w = stablehlo.custom_call @lambert_w(%one) : (tensor<f32>) -> tensor<f32>
  return %w : tensor<f32>
}
