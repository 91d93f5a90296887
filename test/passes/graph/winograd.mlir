// RUN: tilewright-opt --winograd --target=cpu:haswell %s | FileCheck %s

!x = tensor<1x64x30x30xf32>
!w = tensor<64x64x3x3xf32>

// CHECK-LABEL: @constant_filters
// CHECK: "graph.winograd_input"({{.*}}) {before = [1, 1], tile = 4 : i64, tiles = [8, 8]}
// CHECK: "graph.conv_packed"({{.*}} : (tensor<1x64x2304xf32>, tensor<36x4x64x16xf32>) -> tensor<64x36x64xf32>
// CHECK: "graph.winograd_output"({{.*}}) {sizes = [30, 30]}
func.func @constant_filters(%x: !x) -> !x {
  %w = "graph.constant"() {value = dense<1.0> : !w} : () -> !w
  %0 = "graph.conv"(%x, %w) {strides = [1, 1], dilations = [1, 1], before = [1, 1], after = [1, 1], groups = 1}
    : (!x, !w) -> !x
  return %0 : !x
}

// Transforming these at each call would cost more than it saves.
// CHECK-LABEL: @filters_as_an_input
// CHECK-NEXT: "graph.conv"(%arg0, %arg1)
func.func @filters_as_an_input(%x: !x, %w: !w) -> !x {
  %0 = "graph.conv"(%x, %w) {strides = [1, 1], dilations = [1, 1], before = [1, 1], after = [1, 1], groups = 1}
    : (!x, !w) -> !x
  return %0 : !x
}
