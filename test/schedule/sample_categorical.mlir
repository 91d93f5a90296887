// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// The knob is a position among the candidates.
// CHECK: scf.for {{.*}} to %c16 step %c8 iter_args
// CHECK: scf.for {{.*}} to %c8 step %c1 iter_args
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["SampleCategorical", [], [[2, 4, 8], [0.5, 0.25, 0.25]], ["width"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %knob = transform.tune.knob<"step2"> = 2 from options = [0, 1, 2] -> !step
    %3 = transform.param.constant ["Split", ["j", unit, "width"], [], ["outer", "inner"]] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
