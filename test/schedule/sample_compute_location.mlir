// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s | FileCheck %s

// Location 0 is the outermost loop of the consumer.
// CHECK: scf.for {{.*}} to %c12 step %c1 iter_args
// CHECK: tensor.empty() : tensor<1x16xf32>
// CHECK: loop.block = "B"
// CHECK-NOT: to %c12
// CHECK: loop.block = "C"
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["B", "main"], ["B"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["SampleComputeLocation", ["B"], [], ["place"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %knob = transform.tune.knob<"step1"> = 0 from options = [0] -> !step
    %2 = transform.param.constant ["ComputeAt", ["B", "place"], [], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
