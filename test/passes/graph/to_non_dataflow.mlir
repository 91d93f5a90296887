// RUN: tilewright-opt --to-non-dataflow %s | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @main
// CHECK-NEXT: %0 = "graph.exp"(%arg0)
// CHECK-NEXT: %1 = "graph.log"(%0)
// CHECK-NEXT: %2 = "graph.add"(%1, %0)
// CHECK-NEXT: return %2
func.func @main(%x: !t) -> !t {
  %outputs = "graph.dataflow"() ({
    %a = "graph.exp"(%x) : (!t) -> !t
    %b = "graph.log"(%a) : (!t) -> !t
    %both = builtin.unrealized_conversion_cast %a, %b : !t, !t to tuple<!t, !t>
    vector.yield %both : tuple<!t, !t>
  }) : () -> tuple<!t, !t>
  %0 = "graph.get"(%outputs) {index = 0} : (tuple<!t, !t>) -> !t
  %1 = "graph.get"(%outputs) {index = 1} : (tuple<!t, !t>) -> !t
  %2 = "graph.add"(%1, %0) : (!t, !t) -> !t
  return %2 : !t
}
