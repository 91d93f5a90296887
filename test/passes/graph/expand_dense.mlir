// RUN: tilewright-opt --expand-dense %s | FileCheck %s

!x = tensor<2x?x8xf32, ["n"]>
!y = tensor<2x?x4xf32, ["n"]>

// CHECK-LABEL: @layer
// CHECK-NEXT: %[[VIEW:.*]] = "graph.transpose"(%arg1) {axes = [1, 0]}
// CHECK-NEXT: "graph.matmul"(%arg0, %[[VIEW]])
// CHECK-NEXT: return
func.func @layer(%x: !x, %w: tensor<4x8xf32>) -> !y {
  %0 = "graph.dense"(%x, %w) : (!x, tensor<4x8xf32>) -> !y
  return %0 : !y
}
