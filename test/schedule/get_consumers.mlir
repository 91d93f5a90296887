// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// B's one consumer is C.
// CHECK: {loop.block = "B"}
// CHECK: loop.block = "C", user.found = true
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["B", "main"], ["B"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetConsumers", ["B"], [], ["consumer"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Annotate", ["consumer", true], ["found"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
