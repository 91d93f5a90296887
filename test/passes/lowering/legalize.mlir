// RUN: tilewright-opt --legalize --split-input-file --verify-diagnostics %s | FileCheck %s

!x = tensor<?x8xf32, ["n"]>
!sums = tensor<?x1xf32, ["n"]>

// The exp is inlined into the sum, which stays a block of its own.
// CHECK-LABEL: @kernel
// CHECK-NOT: graph.
// CHECK: %[[SUM:.*]] = "loop.block"
// CHECK: "loop.load"(%arg0,
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.addf
// CHECK: name = "sum", reduce = [8]
// CHECK: "loop.load"(%[[SUM]],
// CHECK-NEXT: math.log
func.func @kernel(%x: !x) -> !sums attributes {graph.kernel} {
  %0 = "graph.exp"(%x) : (!x) -> !x
  %1 = "graph.reduce_sum"(%0) {axes = [1]} : (!x) -> !sums
  %2 = "graph.log"(%1) : (!sums) -> !sums
  return %2 : !sums
}

// CHECK-LABEL: @not_fused
// CHECK-NEXT: graph.exp
func.func @not_fused(%x: !x) -> !x {
  %0 = "graph.exp"(%x) : (!x) -> !x
  return %0 : !x
}

// -----

func.func @holds_a_weight() -> tensor<20xf32> attributes {graph.kernel} {
  // expected-error @below {{a fused kernel can only hold graph ops that compute, and scalars}}
  %0 = "graph.weight"() {key = "w"} : () -> tensor<20xf32>
  return %0 : tensor<20xf32>
}
