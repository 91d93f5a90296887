// RUN: tilewright-opt --append-loss=mse %s | FileCheck %s
// RUN: tilewright-opt --append-loss='cross_entropy logits' %s | FileCheck %s --check-prefix=CLASSES
// RUN: not tilewright-opt --append-loss=hinge %s 2>&1 | FileCheck %s --check-prefix=LOSS
// RUN: not tilewright-opt --append-loss='l1 z' %s 2>&1 | FileCheck %s --check-prefix=RESULT
// LOSS: there is no loss "hinge"; the losses are mse, l1, cross_entropy
// RESULT: the model has no result "z"; it has y, logits

!x = tensor<?x3xf32, ["n"]>

// CHECK: %arg1: tensor<?x3xf32, ["n"]> {tw.name = "target"}) -> (tensor<f32> {tw.name = "loss"})
// CHECK-NEXT: "graph.exp"
// CHECK-NEXT: "graph.subtract"(%0, %arg1)

// CLASSES: %arg1: tensor<?xi64, ["n"]> {tw.name = "target"}) -> (tensor<f32> {tw.name = "loss"})
// CLASSES-NEXT: "graph.tanh"
// CLASSES: "graph.check_indices"
// CLASSES: "graph.log_softmax"(%0)
func.func @main(%x: !x) -> (!x {tw.name = "y"}, !x {tw.name = "logits"}) {
  %0 = "graph.exp"(%x) : (!x) -> !x
  %1 = "graph.tanh"(%x) : (!x) -> !x
  return %0, %1 : !x, !x
}
