// RUN: tilewright-opt %S/Inputs/matmul.mlir --apply-schedule=%s | FileCheck %s

// Each row's sums start inside the loop over rows.
// CHECK: scf.for {{.*}} to %c12 step %c1 iter_args
// CHECK: loop.init = "C_update"
// CHECK-NOT: to %c12
// CHECK: scf.for {{.*}} to %c20 step %c1 iter_args
// CHECK: loop.block = "C_update"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j", "k"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["DecomposeReduction", ["C", "j"], [], ["init"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
