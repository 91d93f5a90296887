// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// The knob's tiling is the one that is used.
// CHECK: scf.for {{.*}} to %c12 step %c3 iter_args
// CHECK: scf.for {{.*}} to %c3 step %c1 iter_args
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["SamplePerfectTile", ["i"], [2, 16], ["a", "b"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    %knob = transform.tune.knob<"step2"> = [4, 3] from options = [[4, 3]] -> !step
    %3 = transform.param.constant ["Split", ["i", "a", "b"], [], ["outer", "inner"]] -> !step
    transform.annotate %root "tw.step" = %3 : !op, !step
    transform.yield
  }
}
