// RUN: tilewright-opt --select-implementations --target="cpu -libs=cblas" %s | FileCheck %s
// RUN: tilewright-opt --select-implementations %s | FileCheck %s --check-prefix=PLAIN

// PLAIN-NOT: graph.call_extern

!x = tensor<2x?x8xf32, ["n"]>
!y = tensor<2x?x4xf32, ["n"]>

// CHECK-LABEL: @the_transpose_becomes_a_flag
// CHECK-NOT: graph.transpose
// CHECK: "graph.reshape"({{.*}}) {shape = [1, "2*n", 8]}
// CHECK: "graph.call_extern"({{.*}}) {name = "cblas.sgemm.nt"}
// CHECK-NEXT: "graph.reshape"({{.*}}) {shape = [2, "n", 4]}
func.func @the_transpose_becomes_a_flag(%x: !x, %w: tensor<4x8xf32>) -> !y {
  %0 = "graph.transpose"(%w) {axes = [1, 0]} : (tensor<4x8xf32>) -> tensor<8x4xf32>
  %1 = "graph.matmul"(%x, %0) : (!x, tensor<8x4xf32>) -> !y
  return %1 : !y
}

!integers = tensor<4x4xi32>

// CHECK-LABEL: @integers_keep_the_definition
// CHECK-NEXT: "graph.matmul"(%arg0, %arg0)
func.func @integers_keep_the_definition(%x: !integers) -> !integers {
  %0 = "graph.matmul"(%x, %x) : (!integers, !integers) -> !integers
  return %0 : !integers
}
