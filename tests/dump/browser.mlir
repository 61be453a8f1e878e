// The page's views as a browser builds them. ./dev does not install Chromium.
// REQUIRES: chromium
// RUN: rm -rf %t && mkdir -p %t && cd %t
// RUN: weft bench %S/Inputs/names.mlir --calls=3 --dump_to=dump --profile
// RUN: fuse=$(ls dump/000-*/ | sed -n 's/-fuse.mlir//p')
// RUN: cat %S/Inputs/overflow.html >> dump/000-*/index.html
// RUN: for view in '' passes/$fuse graph/1 kernels buffers; do \
// RUN:   chromium --headless --no-sandbox --host-resolver-rules='MAP * ~NOTFOUND' \
// RUN:     --window-size=1280,720 --user-data-dir=chromium \
// RUN:     --dump-dom "file://$(echo %t/dump/000-*/index.html)#$view" \
// RUN:     2> chromium.log | sed -n '/<header>/,$p'; \
// RUN: done | FileCheck %s --implicit-check-not='<img' --implicit-check-not='is-cut-off'

// CHECK: <a href="#findings" class="current">
// CHECK-SAME: <li><p><b {{.*}}</b>{{.*}} ms a call {{.*}}Try:

// CHECK: <h2>fuse</h2>
// CHECK: class="added">+ {{.*}} weft.fusion

// CHECK: class="title">k1_dot_general
// CHECK-SAME: &lt;img src=x onerror=document.body.remove()&gt;
// CHECK: <h3>Source</h3>{{.*}}names.mlir
// CHECK-SAME: <h3>Profile</h3>{{.*}}<td class="number">3</td>
// CHECK-SAME: a scatter or a sort is a kernel of its own
// CHECK: <summary>Assembly</summary><pre>k1_dot_general:
// CHECK: <summary>LLVM IR</summary><pre>define {{.*}}@k1_dot_general(
// CHECK: <summary>Generated MLIR</summary><pre>{{.*}}@k1_dot_general(

// CHECK: <h2>An arena of {{.*}} class="life"
