// RUN: tilewright-opt %S/Inputs/matmul.mlir --apply-schedule=%s | FileCheck %s

// The second operand is copied before C reads it.
// CHECK: %[[EMPTY:.*]] = tensor.empty() : tensor<20x16xf32>
// CHECK: scf.for {{.*}} = %[[EMPTY]])
// CHECK: tensor.extract_slice %arg1[
// CHECK: loop.init = "C"
// CHECK-NOT: tensor.extract_slice %arg1[
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["CacheRead", ["C", []], [1, "local"], ["copy"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
