// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s --bufferize-kernels --flatten-buffers | FileCheck %s

// B is stored in panels of 5 columns, which pads its 16 columns to 20.
// CHECK: memref.alloca() {{.*}} : memref<240xf32>
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["B", "main"], ["B"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["TransformLayout", ["B"], [["write", 0], ["i1 // 5", "i0", "i1 % 5"]], []] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    transform.yield
  }
}
