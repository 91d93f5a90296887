// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// On a CPU the blocks of the grid run in parallel, and the threads of a block in turn.
// CHECK: loop.block = "C"
// CHECK: } {user.thread = "threadIdx.x"}
// CHECK: } {loop.kind = "parallel", user.thread = "blockIdx.x"}
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Bind", ["i"], ["blockIdx.x"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %3 = transform.param.constant ["Bind", ["j"], ["threadIdx.x"], []] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
