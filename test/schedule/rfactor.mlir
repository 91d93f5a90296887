// RUN: tilewright-opt %S/Inputs/matmul.mlir --apply-schedule=%s | FileCheck %s

// Four partial sums for each element, along a new first axis.
// CHECK: tensor.empty() : tensor<4x12x16xf32>
// CHECK: scf.for {{.*}} to %c5 step %c1 iter_args
// CHECK: scf.for {{.*}} to %c4 step %c1 iter_args
// CHECK: loop.block = "C_rf"
// CHECK: scf.for {{.*}} to %c4 step %c1 iter_args
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j", "k"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Split", ["k", unit, 4], [], ["outer", "inner"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %3 = transform.param.constant ["RFactor", ["inner"], [0], ["partial"]] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
