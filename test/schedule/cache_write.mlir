// RUN: tilewright-opt %S/Inputs/matmul.mlir --apply-schedule=%s | FileCheck %s

// C sums into a buffer of its own, which is then copied out.
// CHECK: tensor.empty() : tensor<12x16xf32>
// CHECK: loop.block = "C", user.storage_scope = "local"
// CHECK: %[[COPY:.*]] = scf.for {{.*}} to %c12 step
// CHECK: return %[[COPY]]
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["CacheWrite", ["C", []], [0, "local"], ["copy"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
