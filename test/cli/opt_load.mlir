// RUN: tilewright-opt %s --fma-by-pattern --load %S/../../examples/custom_pass.py | FileCheck %s
// CHECK: "graph.ewise_fma"(%arg0, %arg0, %arg0)

// RUN: tilewright-opt --load=%S/../../examples/custom_pass.py --list-passes | FileCheck %s --check-prefix=LIST
// LIST: --fma-by-mutator Fuse multiplications into additions, with a mutator.

// RUN: not tilewright-opt %s --load missing.py 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: error: --load missing.py: there is no such file

!t = tensor<4xf32>

func.func @main(%x: !t) -> !t {
  %0 = "graph.multiply"(%x, %x) : (!t, !t) -> !t
  %1 = "graph.add"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}
