// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// 5 doesn't divide 12, so the last tile is short.
// CHECK: loop.block = "B"
// CHECK: scf.for {{.*}} to %c12 step %c5 iter_args
// CHECK-NEXT: %[[ROWS:.*]] = affine.min
// CHECK: scf.for {{.*}} to %[[ROWS]] step %c1 iter_args
// CHECK: scf.for {{.*}} to %c16 step %c1 iter_args
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Split", ["i", unit, 5], [], ["outer", "inner"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
