// RUN: tilewright-opt --graph-cse %s | FileCheck %s

!t = tensor<4x4xf32>

// CHECK-LABEL: @equal_chains
// CHECK-NEXT: %0 = "graph.exp"(%arg0)
// CHECK-NEXT: %1 = "graph.softmax"(%0)
// CHECK-NEXT: return %1, %1
func.func @equal_chains(%x: !t) -> (!t, !t) {
  %0 = "graph.exp"(%x) : (!t) -> !t
  %1 = "graph.exp"(%x) : (!t) -> !t
  %2 = "graph.softmax"(%0) {axis = 1} : (!t) -> !t
  %3 = "graph.softmax"(%1) {axis = 1} : (!t) -> !t
  return %2, %3 : !t, !t
}

// CHECK-LABEL: @different
// CHECK: return %0, %1, %2, %3, %4, %5
func.func @different(%x: !t, %y: !t) -> (!t, !t, !t, !t, !t, !t) {
  %0 = "graph.softmax"(%x) {axis = 0} : (!t) -> !t
  %1 = "graph.softmax"(%x) {axis = 1} : (!t) -> !t
  %2 = "graph.subtract"(%x, %y) : (!t, !t) -> !t
  %3 = "graph.subtract"(%y, %x) : (!t, !t) -> !t
  %4 = "graph.constant"() {value = dense<0.0> : !t} : () -> !t
  %5 = "graph.constant"() {value = dense<-0.0> : !t} : () -> !t
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, !t, !t, !t
}
