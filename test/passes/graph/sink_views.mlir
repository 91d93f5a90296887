// RUN: tilewright-opt --sink-views %s | FileCheck %s

!wide = tensor<4x6xf32>
!tall = tensor<6x4xf32>
!split = tensor<2x2x6xf32>

// CHECK-LABEL: @transposes_meet_and_cancel
// CHECK-NEXT: %0 = "graph.softmax"
// CHECK-NEXT: %1 = "graph.relu"(%0)
// CHECK-NEXT: %2 = "graph.reduce_sum"(%1) {axes = [1]}
// CHECK-NEXT: return %2
func.func @transposes_meet_and_cancel(%x: !wide) -> tensor<4x1xf32> {
  %0 = "graph.softmax"(%x) {axis = 1} : (!wide) -> !wide
  %1 = "graph.transpose"(%0) {axes = [1, 0]} : (!wide) -> !tall
  %2 = "graph.relu"(%1) : (!tall) -> !tall
  %3 = "graph.reduce_sum"(%2) {axes = [0]} : (!tall) -> tensor<1x4xf32>
  %4 = "graph.transpose"(%3) {axes = [1, 0]} : (tensor<1x4xf32>) -> tensor<4x1xf32>
  return %4 : tensor<4x1xf32>
}

// CHECK-LABEL: @bias_moves_before_the_reshape
// CHECK: "graph.add"({{.*}}) : (tensor<4x6xf32>, tensor<1x6xf32>)
// CHECK-NEXT: graph.reshape
func.func @bias_moves_before_the_reshape(%x: !wide, %bias: tensor<6xf32>) -> !split {
  %0 = "graph.softmax"(%x) {axis = 1} : (!wide) -> !wide
  %1 = "graph.reshape"(%0) {shape = [2, 2, 6]} : (!wide) -> !split
  %2 = "graph.add"(%1, %bias) : (!split, tensor<6xf32>) -> !split
  return %2 : !split
}

// CHECK-LABEL: @bias_along_part_of_an_axis
// CHECK: graph.reshape
// CHECK-NEXT: "graph.add"(%1, %arg1)
func.func @bias_along_part_of_an_axis(%x: !wide, %bias: tensor<2x6xf32>) -> !split {
  %0 = "graph.softmax"(%x) {axis = 1} : (!wide) -> !wide
  %1 = "graph.reshape"(%0) {shape = [2, 2, 6]} : (!wide) -> !split
  %2 = "graph.add"(%1, %bias) : (!split, tensor<2x6xf32>) -> !split
  return %2 : !split
}

// CHECK-LABEL: @a_view_of_an_input_stays
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.relu
func.func @a_view_of_an_input_stays(%x: !wide) -> !tall {
  %0 = "graph.transpose"(%x) {axes = [1, 0]} : (!wide) -> !tall
  %1 = "graph.relu"(%0) : (!tall) -> !tall
  return %1 : !tall
}

// CHECK-LABEL: @join_and_pad
// CHECK-NEXT: "graph.concat"(%arg0, %arg0) {axis = 0 : i64}
// CHECK-NEXT: "graph.pad"(%0, %arg1) {after = [0, 2], before = [0, 1]}
// CHECK-NEXT: graph.transpose
func.func @join_and_pad(%x: !wide, %fill: tensor<f32>) -> tensor<9x8xf32> {
  %0 = "graph.transpose"(%x) {axes = [1, 0]} : (!wide) -> !tall
  %1 = "graph.concat"(%0, %0) {axis = 1} : (!tall, !tall) -> tensor<6x8xf32>
  %2 = "graph.pad"(%1, %fill) {before = [1, 0], after = [2, 0]} : (tensor<6x8xf32>, tensor<f32>) -> tensor<9x8xf32>
  return %2 : tensor<9x8xf32>
}

// A transpose passes a take only to meet another.
// CHECK-LABEL: @take
// CHECK: "graph.take"(%arg0, %arg1) {axis = 0 : i64}
// CHECK: "graph.take"(%{{[0-9]+}}, %arg1) {axis = 1 : i64}
func.func @take(%x: !wide, %at: tensor<9xi64>) -> (tensor<9x6xf32>, tensor<6x9xf32>) {
  %0 = "graph.transpose"(%x) {axes = [1, 0]} : (!wide) -> !tall
  %1 = "graph.take"(%0, %at) {axis = 1} : (!tall, tensor<9xi64>) -> tensor<6x9xf32>
  %2 = "graph.transpose"(%1) {axes = [1, 0]} : (tensor<6x9xf32>) -> tensor<9x6xf32>
  %3 = "graph.take"(%0, %at) {axis = 1} : (!tall, tensor<9xi64>) -> tensor<6x9xf32>
  return %2, %3 : tensor<9x6xf32>, tensor<6x9xf32>
}
