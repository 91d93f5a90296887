// RUN: tilewright-opt --set-mode %s | FileCheck %s
// RUN: tilewright-opt --set-mode=training %s | FileCheck %s --check-prefix=TRAIN
// RUN: not tilewright-opt --set-mode=test %s 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: the mode is "training" or "evaluation", not "test"

!x = tensor<?x3xf32, ["n"]>
!v = tensor<3xf32>

// CHECK-LABEL: @main
// CHECK-NOT: {{graph.(dropout|batch_norm|random_uniform|reduce_mean|write)}}
// CHECK: "graph.multiply"(%arg0,
// CHECK-NOT: {{graph.(dropout|batch_norm|random_uniform|reduce_mean|write)}}

// TRAIN: @main({{.*}} {tw.name = "dropout_seed"})
// TRAIN: "graph.reduce_mean"(%arg0)
// TRAIN: "graph.random_uniform"{{.*}} -> tensor<1x3xf32>
// TRAIN: "graph.write"(%arg3,
// TRAIN: "graph.write"(%arg4,
func.func @main(%x: !x, %scale: !v, %bias: !v, %mean: !v, %variance: !v) -> !x {
  %0 = "graph.batch_norm"(%x, %scale, %bias, %mean, %variance) {axis = 1, epsilon = 1.0e-5, momentum = 0.1}
      : (!x, !v, !v, !v, !v) -> !x
  %1 = "graph.dropout"(%0) {rate = 0.5, shared = [0]} : (!x) -> !x
  return %1 : !x
}
