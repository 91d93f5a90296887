// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// The handle is to the block of that name alone.
// CHECK: {loop.block = "B"}
// CHECK: loop.block = "C", user.found = true
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["Annotate", ["C", true], ["found"], []] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
