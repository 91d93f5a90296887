// RUN: tilewright-opt --annotate-spans=saved.mlir --mlir-print-debuginfo %s | FileCheck %s

// CHECK: "graph.exp"{{.*}} loc(#[[EXP:.*]])
// CHECK: "graph.log"{{.*}} loc(#[[LOG:.*]])
// CHECK: #[[EXP]] = loc("saved.mlir":3:10)
// CHECK: #[[LOG]] = loc("model.py":7:0)
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "graph.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32> loc(unknown)
  %1 = "graph.log"(%0) : (tensor<4xf32>) -> tensor<4xf32> loc("model.py":7:0)
  return %1 : tensor<4xf32>
}
