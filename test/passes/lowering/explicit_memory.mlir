// RUN: tilewright-opt --explicit-memory --split-input-file --verify-diagnostics %s | FileCheck %s

!t = tensor<4xf32>
!n = tensor<?xf32, ["n"]>
!k = tensor<?xf32, ["2*k"]>

// The kernel's size is given in the caller's terms, and the buffers are the inputs and then the results.
// CHECK-LABEL: @main
// CHECK: %[[TWICE:.*]] = "graph.alloc"() : () -> tensor<?xf32, ["2*k"]>
// CHECK-NEXT: %[[BUFFERS:.*]] = builtin.unrealized_conversion_cast %arg0, %[[TWICE]]
// CHECK-NEXT: "graph.launch"(%[[BUFFERS]]) {callee = @double, sizes = ["2*k"]}
// CHECK: %[[OUT:.*]] = "graph.alloc"() : () -> tensor<4xf32>
// CHECK-NEXT: %[[BUFFERS:.*]] = builtin.unrealized_conversion_cast %[[TWICE]], %[[OUT]]
// CHECK-NEXT: "graph.launch_extern"(%[[BUFFERS]]) {impure, inputs = 1 : i64, name = "sample"}
// CHECK-NEXT: return %[[OUT]]
func.func @main(%x: !k, %size: !graph.shape<["k"]>) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : !k to tuple<!k>
  %1 = "graph.call_dps"(%0) {callee = @double} : (tuple<!k>) -> !k
  %2 = builtin.unrealized_conversion_cast %1 : !k to tuple<!k>
  %3 = "graph.call_extern"(%2) {name = "sample", impure} : (tuple<!k>) -> !t
  return %3 : !t
}

// CHECK-LABEL: @a_result_of_another_size_is_checked
// CHECK: "graph.require"() {left = "4", relation = "==", right = "n"}
func.func @a_result_of_another_size_is_checked(%args: tuple<!n>) -> !t {
  %0 = "graph.call_dps"(%args) {callee = @double} : (tuple<!n>) -> !t
  return %0 : !t
}

func.func private @double(%x: !n) -> !n {
  %0 = "loop.block"() ({
  ^bb0(%i: index):
    %element = "loop.load"(%x, %i) : (!n, index) -> f32
    %twice = arith.addf %element, %element : f32
    vector.yield %twice : f32
  }) {name = "double"} : () -> !n
  return %0 : !n
}

// -----

func.func private @unknown()

func.func @main() {
  // expected-error @below {{@unknown is not a loop function}}
  call @unknown() : () -> ()
  return
}
