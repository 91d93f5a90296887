// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// Only the annotation that is named goes.
// CHECK: {loop.block = "C", user.kept = 2 : i64}
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["Annotate", ["C", 1], ["dropped"], []] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Annotate", ["C", 2], ["kept"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %3 = transform.param.constant ["Unannotate", ["C"], ["dropped"], []] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
