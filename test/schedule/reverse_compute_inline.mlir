// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// C's negation moves into B.
// CHECK: loop.block = "B"
// CHECK: arith.mulf
// CHECK-NEXT: arith.negf
// CHECK-NOT: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["ReverseComputeInline", ["C"], [], []] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
