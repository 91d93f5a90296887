// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// C's one producer is B.
// CHECK: loop.block = "B", user.found = true
// CHECK-NOT: user.found
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetProducers", ["C"], [], ["producer"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Annotate", ["producer", true], ["found"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
