// RUN: rm -rf %t && mkdir -p %t && cd %t
// RUN: weft bench %S/Inputs/names.mlir --calls=3 --dump_to=dump --profile
// RUN: grep 'href=000-_.*/index.html' dump/index.html

// The user's names reach the page only as JSON that cannot end its script, no script parses markup,
// and nothing is fetched from elsewhere.
// RUN: FileCheck %s --input-file=$(echo dump/000-*/index.html) --implicit-check-not='<img' \
// RUN:   --implicit-check-not='{{innerHTML|outerHTML|insertAdjacentHTML|document.write|eval\(}}' \
// RUN:   --implicit-check-not='{{(src|href)=.?https?:}}' --implicit-check-not='</script'
// CHECK: id=data>{{.*}}\u003cimg src=x onerror=document.body.remove()>
// CHECK-SAME: </script>
// CHECK-NEXT: <script src=../weft-profile.js></script>
// CHECK: </script>

// Each edge between two kernels has its reason.
// RUN: cat dump/000-*/*-fuse.mlir | FileCheck %s --check-prefix=WHY
// WHY: weft.apart = {{.*}}"a large matmul's kernel reads its operands from memory"
// WHY: weft.apart = {{.*}}"a scatter or a sort is a kernel of its own"
// RUN: weft opt %S/Inputs/names.mlir --passes=lower-dots,fuse --nofusion --dump_to=dump \
// RUN:   | grep -e 'weft.apart = .*"--nofusion"'

// RUN: weft compile %S/Inputs/names.mlir --runtime=gpu --output=gpu.weft --dump_to=gpu
// RUN: grep -q '\.entry k0_tanh' gpu/000-*/index.html

// A compilation that fails leaves a page, and another's index.html is left alone.
// RUN: mkdir site && echo mine > site/index.html
// RUN: not weft opt %S/Inputs/names.mlir --passes=simplify,nonsense --dump_to=site
// RUN: grep -q "there is no pass 'nonsense'" site/000-*/index.html && grep -x mine site/index.html
