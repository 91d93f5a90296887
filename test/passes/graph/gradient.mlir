// RUN: tilewright-opt --split-input-file --gradient='wrt=w' %s | FileCheck %s

// Nothing is computed for x, and a dense layer's gradient needs no final transpose.
!x = tensor<?x3xf32, ["n"]>
!y = tensor<?x2xf32, ["n"]>
// CHECK-LABEL: @main(
// CHECK-SAME: -> (tensor<1x1xf32> {tw.name = "loss"}, tensor<2x3xf32> {tw.name = "w_gradient"})
// CHECK: %[[Y:.*]] = "graph.tanh"
// CHECK: %[[LOSS:.*]] = "graph.reduce_sum"(%[[Y]])
// CHECK: "graph.multiply"(%[[Y]], %[[Y]])
// CHECK-NOT: graph.matmul
// CHECK: %[[G:.*]] = "graph.transpose"
// CHECK-NEXT: %[[DW:.*]] = "graph.matmul"(%[[G]], %arg0)
// CHECK-NEXT: return %[[LOSS]], %[[DW]]
func.func @main(%x: !x {tw.name = "x"}, %w: tensor<2x3xf32> {tw.name = "w"}) -> (tensor<1x1xf32> {tw.name = "loss"}) {
  %0 = "graph.transpose"(%w) {axes = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = "graph.matmul"(%x, %0) : (!x, tensor<3x2xf32>) -> !y
  %2 = "graph.tanh"(%1) : (!y) -> !y
  %3 = "graph.reduce_sum"(%2) {axes = [0, 1]} : (!y) -> tensor<1x1xf32>
  return %3 : tensor<1x1xf32>
}

// -----

// A named weight stays a constant. The gradients of the parts of a split are joined, not padded and added.
// CHECK-LABEL: @main()
// CHECK-NEXT: "graph.constant"() {tw.name = "w"
// CHECK-NOT: graph.pad
// CHECK: %[[DW:.*]] = "graph.concat"
// CHECK-NEXT: return %{{.*}}, %[[DW]]
func.func @main() -> tensor<1xf32> {
  %w = "graph.constant"() {tw.name = "w", value = dense<[2.0, 3.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = "graph.slice"(%w) {starts = [0], sizes = [1], steps = [1]} : (tensor<2xf32>) -> tensor<1xf32>
  %1 = "graph.slice"(%w) {starts = [1], sizes = [1], steps = [1]} : (tensor<2xf32>) -> tensor<1xf32>
  %2 = "graph.multiply"(%0, %1) : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
  return %2 : tensor<1xf32>
}

// -----

// Two lookups in one table are one scatter.
// CHECK-LABEL: @main(
// CHECK: %[[DW:.*]] = "graph.add_at"{{.*}} : (tensor<9xf32>, tensor<2xf32>, tensor<2xi64>)
// CHECK-NEXT: return %{{.*}}, %[[DW]]
func.func @main(%w: tensor<9xf32> {tw.name = "w"}, %i: tensor<i64>, %j: tensor<i64>) -> tensor<f32> {
  %0 = "graph.take"(%w, %i) {axis = 0} : (tensor<9xf32>, tensor<i64>) -> tensor<f32>
  %1 = "graph.take"(%w, %j) {axis = 0} : (tensor<9xf32>, tensor<i64>) -> tensor<f32>
  %2 = "graph.multiply"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %2 : tensor<f32>
}

// -----

// A loop's tape holds only what the way back reads, which here is one value.
!s = tensor<f32>
// CHECK-LABEL: "graph.type"() {constructors = ["Nil", "Cons"], fields = [tuple<>, tuple<!graph.data<"Tape">, tensor<f32>, !graph.shape<[]>>]
// CHECK-LABEL: @main(
// CHECK: "graph.while"
// CHECK: %[[Y:.*]] = "graph.exp"
// CHECK: unrealized_conversion_cast %{{.*}}, %[[Y]], %
// CHECK-NEXT: "graph.construct"{{.*}}"Cons"
// CHECK: "graph.while"
// CHECK: "graph.is"{{.*}}"Cons"
// CHECK: "graph.fields"
// CHECK: "graph.multiply"
func.func @main(%w: !s {tw.name = "w"}, %limit: !s) -> !s {
  %0 = "graph.while"(%w) ({
  ^bb0(%a: !s):
    %1 = "graph.less"(%a, %limit) : (!s, !s) -> tensor<i1>
    vector.yield %1 : tensor<i1>
  }, {
  ^bb0(%a: !s):
    %1 = "graph.add"(%a, %limit) : (!s, !s) -> !s
    %2 = "graph.exp"(%1) : (!s) -> !s
    vector.yield %2 : !s
  }) : (!s) -> !s
  return %0 : !s
}

// -----

// Nothing passes stop_gradient, so the op behind it needs no gradient.
// CHECK-LABEL: @main(
// CHECK: %[[ZERO:.*]] = "graph.constant"() {value = dense<0.0
// CHECK-NEXT: return %{{.*}}, %[[ZERO]]
func.func @main(%w: tensor<f16> {tw.name = "w"}) -> tensor<bf16> {
  %0 = "graph.bitcast"(%w) {dtype = "bfloat16"} : (tensor<f16>) -> tensor<bf16>
  %1 = "graph.stop_gradient"(%0) : (tensor<bf16>) -> tensor<bf16>
  return %1 : tensor<bf16>
}
