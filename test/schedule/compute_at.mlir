// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// Each row of B is computed just before C needs it, in a buffer of one row.
// CHECK: scf.for {{.*}} to %c12 step %c1 iter_args
// CHECK: tensor.empty() : tensor<1x16xf32>
// CHECK: loop.block = "B"
// CHECK-NOT: to %c12
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["GetBlock", [], ["B", "main"], ["B"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %3 = transform.param.constant ["ComputeAt", ["B", "i"], [], []] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
