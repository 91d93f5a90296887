// RUN: tilewright-opt --rewrite-fma %s | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @either_order
// CHECK-NEXT: %0 = "graph.ewise_fma"(%arg0, %arg1, %arg2)
// CHECK-NEXT: %1 = "graph.ewise_fma"(%0, %arg1, %arg0)
// CHECK-NEXT: return %1
func.func @either_order(%a: !t, %b: !t, %c: tensor<f32>) -> !t {
  %0 = "graph.multiply"(%a, %b) : (!t, !t) -> !t
  %1 = "graph.add"(%0, %c) : (!t, tensor<f32>) -> !t
  %2 = "graph.multiply"(%1, %b) : (!t, !t) -> !t
  %3 = "graph.add"(%a, %2) : (!t, !t) -> !t
  return %3 : !t
}

// CHECK-LABEL: @the_product_is_needed
// CHECK-NOT: ewise_fma
func.func @the_product_is_needed(%a: !t) -> (!t, !t) {
  %0 = "graph.multiply"(%a, %a) : (!t, !t) -> !t
  %1 = "graph.add"(%0, %a) : (!t, !t) -> !t
  return %0, %1 : !t, !t
}
