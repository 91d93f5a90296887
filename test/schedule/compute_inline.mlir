// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// B's product moves into C.
// CHECK-NOT: loop.block = "B"
// CHECK: loop.block = "C"
// CHECK: arith.mulf
// CHECK-NEXT: arith.negf
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["B", "main"], ["B"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["ComputeInline", ["B"], [], []] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
