// RUN: tilewright-opt --fold-constants %s | FileCheck %s

!t = tensor<3xi64>

// CHECK-LABEL: @up_to_the_input
// CHECK-NEXT: %0 = "graph.constant"() {value = dense<[0, -3, 3]> : tensor<3xi64>}
// CHECK-NEXT: "graph.add"(%arg0, %0)
func.func @up_to_the_input(%x: !t) -> !t {
  %c = "graph.constant"() {value = dense<[5, -3, 2]> : !t} : () -> !t
  %d = "graph.constant"() {value = dense<[0, 1, 1]> : !t} : () -> !t
  %0 = "graph.cumsum"(%d) {axis = 0} : (!t) -> !t
  %1 = "graph.multiply"(%c, %0) : (!t, !t) -> !t
  %2 = "graph.iota"() {length = "3"} : () -> !t
  %3 = "graph.subtract"(%2, %d) : (!t, !t) -> !t
  %4 = "graph.subtract"(%1, %3) : (!t, !t) -> !t
  %5 = "graph.add"(%x, %4) : (!t, !t) -> !t
  return %5 : !t
}

// CHECK-LABEL: @into_a_weight
// CHECK-NEXT: "graph.weight"() {key = "[[KEY:w[0-9a-f]+]]"}
func.func @into_a_weight() -> tensor<17xi64> {
  %0 = "graph.iota"() {length = "17"} : () -> tensor<17xi64>
  return %0 : tensor<17xi64>
}

// CHECK-LABEL: @symbolic_huge_or_missing
// CHECK-NEXT: graph.size_value
// CHECK-NEXT: graph.iota
// CHECK-NEXT: graph.weight
// CHECK-NEXT: graph.negative
func.func @symbolic_huge_or_missing() -> (tensor<i64>, tensor<1000000xi64>, !t) {
  %0 = "graph.size_value"() {value = "n"} : () -> tensor<i64>
  %1 = "graph.iota"() {length = "1000000"} : () -> tensor<1000000xi64>
  %2 = "graph.weight"() {key = "absent"} : () -> !t
  %3 = "graph.negative"(%2) : (!t) -> !t
  return %0, %1, %3 : tensor<i64>, tensor<1000000xi64>, !t
}

// CHECK: [[KEY]]: "00000000000000000100000000000000
