// RUN: tilewright-opt --choose-layouts --target=cpu:haswell %s | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: tilewright-opt --choose-layouts --target=cpu:znver4 %s | FileCheck %s --check-prefixes=CHECK,AVX512

!a = tensor<2x?x8xf32, ["n"]>
!b = tensor<8x128xf32>
!c = tensor<2x?x128xf32, ["n"]>

// CHECK-LABEL: @batches_share_a_matrix
// CHECK: "graph.reshape"(%arg0) {shape = ["2*n", 8]}
// AVX2: "graph.pack"({{.*}}) {width = 16 : i64}
// AVX512: "graph.pack"({{.*}}) {width = 64 : i64}
// CHECK-NEXT: "graph.matmul_packed"({{.*}}) {columns = "128"}
// CHECK-NEXT: "graph.reshape"({{.*}}) {shape = [2, "n", 128]}
func.func @batches_share_a_matrix(%a: !a, %b: !b) -> !c {
  %0 = "graph.matmul"(%a, %b) : (!a, !b) -> !c
  return %0 : !c
}

// CHECK-LABEL: @one_column
// CHECK-NEXT: "graph.matmul"(%arg0, %arg1)
func.func @one_column(%a: !b, %b: tensor<128x1xf32>) -> tensor<8x1xf32> {
  %0 = "graph.matmul"(%a, %b) : (!b, tensor<128x1xf32>) -> tensor<8x1xf32>
  return %0 : tensor<8x1xf32>
}

!x = tensor<1x4x9xf32>

// CHECK-LABEL: @conv
// CHECK-NEXT: "graph.transpose"(%arg0) {axes = [0, 2, 1]}
// CHECK: "graph.pad"({{.*}}) {after = [0, 1, 0], before = [0, 1, 0]}
// CHECK: graph.conv_packed
// CHECK: "graph.transpose"({{.*}}) {axes = [0, 2, 1]}
// CHECK-NEXT: return
func.func @conv(%x: !x, %w: tensor<4x4x3xf32>) -> !x {
  %0 = "graph.conv"(%x, %w) {strides = [1], dilations = [1], before = [1], after = [1], groups = 1}
    : (!x, tensor<4x4x3xf32>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @depthwise
// CHECK-NOT: graph.pack
// CHECK: graph.conv_depthwise
func.func @depthwise(%x: !x, %w: tensor<4x1x3xf32>) -> !x {
  %0 = "graph.conv"(%x, %w) {strides = [1], dilations = [1], before = [1], after = [1], groups = 4}
    : (!x, tensor<4x1x3xf32>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @symbolic_filters
// CHECK-NEXT: "graph.conv"(%arg0, %arg1)
func.func @symbolic_filters(%x: !x, %w: tensor<?x4x1xf32, ["f"]>) -> tensor<1x?x9xf32, ["f"]> {
  %0 = "graph.conv"(%x, %w) {strides = [1], dilations = [1], before = [0], after = [0], groups = 1}
    : (!x, tensor<?x4x1xf32, ["f"]>) -> tensor<1x?x9xf32, ["f"]>
  return %0 : tensor<1x?x9xf32, ["f"]>
}

// CHECK-LABEL: @half_precision_panels_stay_narrow
// CHECK: "graph.cast"({{.*}}) {dtype = "float32"}
// AVX2: "graph.matmul_packed"({{.*}} : (tensor<9x8xf32>, tensor<8x8x16xf16>) -> tensor<9x128xf32>
// AVX512: "graph.matmul_packed"({{.*}} : (tensor<9x8xf32>, tensor<2x8x64xf16>) -> tensor<9x128xf32>
// CHECK-NEXT: "graph.cast"({{.*}}) {dtype = "float16"}
func.func @half_precision_panels_stay_narrow(%a: tensor<9x8xf16>, %b: tensor<8x128xf16>) -> tensor<9x128xf16> {
  %0 = "graph.matmul"(%a, %b) : (tensor<9x8xf16>, tensor<8x128xf16>) -> tensor<9x128xf16>
  return %0 : tensor<9x128xf16>
}
