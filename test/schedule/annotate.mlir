// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// Blocks and loops take strings, numbers and lists.
// CHECK: loop.block = "C", user.mode = "fast"
// CHECK: } {user.stages = [1, 2]}
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Annotate", ["C", "\"fast\""], ["mode"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %3 = transform.param.constant ["Annotate", ["i", [1, 2]], ["stages"], []] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
