// RUN: tilewright-opt --bind-params='w=[[1, 2], [3, 4], [5, 6]] scale=0.5' %s | FileCheck %s
// RUN: not tilewright-opt --bind-params='v=1' %s 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not tilewright-opt --bind-params='w=[[1]]' %s 2>&1 | FileCheck %s --check-prefix=SHAPE
// RUN: not tilewright-opt --bind-params='w=missing.npy' %s 2>&1 | FileCheck %s --check-prefix=FILE
// NAME: there is no input "v"; the inputs are x, w, scale
// SHAPE: input "w" must be float32(1, 2), not float32(1, 1)
// FILE: can't read 'missing.npy'

!x = tensor<?x?xf32, ["n", "k"]>
!w = tensor<?x2xf32, ["k"]>
!y = tensor<?x2xf32, ["n"]>

// CHECK: @main(%arg0: tensor<?x3xf32, ["n"]> {tw.name = "x"})
// CHECK-NEXT: %0 = "graph.constant"{{.*}} -> tensor<3x2xf32>
// CHECK-NEXT: %1 = "graph.constant"() {value = dense<5.000000e-01> : tensor<f32>}
// CHECK-NEXT: "graph.matmul"(%arg0, %0)
// CHECK-NEXT: "graph.multiply"(%2, %1)
// CHECK-NEXT: "graph.size_value"() {value = "4"}
func.func @main(%x: !x {tw.name = "x"}, %w: !w {tw.name = "w"}, %scale: tensor<f32> {tw.name = "scale"})
    -> (!y, tensor<i64>) {
  %0 = "graph.matmul"(%x, %w) : (!x, !w) -> !y
  %1 = "graph.multiply"(%0, %scale) : (!y, tensor<f32>) -> !y
  %2 = "graph.size_value"() {value = "k + 1"} : () -> tensor<i64>
  return %1, %2 : !y, tensor<i64>
}
