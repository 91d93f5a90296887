// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s --bufferize-kernels --remap-loops --canonicalize | FileCheck %s

// One loop runs through both axes of C.
// CHECK: arith.mulf
// CHECK: scf.for {{.*}} to %c192 step %c1
// CHECK-NOT: scf.for
// CHECK: arith.negf
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Fuse", ["i", "j"], [], ["fused"]] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
