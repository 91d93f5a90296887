// RUN: tilewright-opt %S/Inputs/matmul.mlir --apply-schedule=%s | FileCheck %s

// The rows go from 12 to 16 and the depth from 20 to 24.
// CHECK-DAG: tensor.empty() : tensor<16x24xf32>
// CHECK-DAG: loop.block = "A_pad"
// CHECK-DAG: tensor.empty() : tensor<24x16xf32>
// CHECK-DAG: loop.block = "B_pad"
// CHECK: scf.for {{.*}} to %c24 step %c1 iter_args
// CHECK: loop.block = "C"
// CHECK: loop.block = "C_pad"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["PadEinsum", ["C"], [[8, 1, 8]], []] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
