// RUN: tilewright-opt %S/Inputs/chain.mlir --apply-schedule=%s --bufferize-kernels | FileCheck %s

// The script carries the intrinsic's description and its code, which replaces C's inner loop.
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.negf {{.*}} : vector<16xf32>
// CHECK-NOT: arith.negf
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1, tw.intrinsics = {negate = [
  "func.func @main(%x: tensor<16xf32>) -> tensor<16xf32> { %0 = \"loop.block\"() ({ ^bb0(%i: index): %a = \"loop.load\"(%x, %i) : (tensor<16xf32>, index) -> f32 %b = arith.negf %a : f32 vector.yield %b : f32 }) {name = \"N\"} : () -> tensor<16xf32> return %0 : tensor<16xf32> }",
  "func.func @negate(%x: vector<16xf32>) -> vector<16xf32> { %0 = arith.negf %x : vector<16xf32> return %0 : vector<16xf32> }"
]}} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Tensorize", ["j"], ["negate"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
