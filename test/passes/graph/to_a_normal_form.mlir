// RUN: tilewright-opt --to-a-normal-form %s | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @main
// CHECK-NEXT: graph.require
// CHECK-NEXT: %0 = "graph.exp"(%arg0)
// CHECK-NEXT: %1 = "graph.constant"
// CHECK-NEXT: %2 = "graph.add"(%0, %1)
// CHECK-NEXT: %3 = "graph.log"(%1)
// CHECK-NEXT: %4 = "graph.if"
// CHECK-NEXT: vector.yield %2
// CHECK: vector.yield %3
func.func @main(%x: !t, %c: tensor<i1>) -> !t {
  %one = "graph.constant"() {value = dense<1.0> : !t} : () -> !t
  %again = "graph.constant"() {value = dense<1.0> : !t} : () -> !t
  %log = "graph.log"(%again) : (!t) -> !t
  "graph.require"() {left = "1", relation = "<=", right = "2"} : () -> ()
  %exp = "graph.exp"(%x) : (!t) -> !t
  %pair = builtin.unrealized_conversion_cast %log, %exp : !t, !t to tuple<!t, !t>
  %second = "graph.get"(%pair) {index = 1} : (tuple<!t, !t>) -> !t
  %sum = "graph.add"(%second, %one) : (!t, !t) -> !t
  %0 = "graph.if"(%c) ({ vector.yield %sum : !t }, { vector.yield %log : !t }) : (tensor<i1>) -> !t
  return %0 : !t
}
