// RUN: tilewright-opt %S/Inputs/matmul.mlir --apply-schedule=%s | FileCheck %s

// The loops come outermost first.
// CHECK: loop.block = "C"
// CHECK: scf.yield
// CHECK-NEXT: }{{$}}
// CHECK: scf.yield
// CHECK-NEXT: } {user.found = true}
// CHECK: scf.yield
// CHECK-NEXT: }{{$}}
!op = !transform.any_op
!step = !transform.any_param
module attributes {transform.with_named_sequence, tw.trace_version = 1} {
  transform.named_sequence @trace(%root: !op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["C"]] -> !step
    transform.annotate %root "tw.step" = %0 : !op, !step
    %1 = transform.param.constant ["GetLoops", ["C"], [], ["i", "j", "k"]] -> !step
    transform.annotate %root "tw.step" = %1 : !op, !step
    %2 = transform.param.constant ["Annotate", ["j", true], ["found"], []] -> !step
    transform.annotate %root "tw.step" = %2 : !op, !step
    transform.yield
  }
}
