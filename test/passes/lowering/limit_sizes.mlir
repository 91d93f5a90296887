// RUN: tilewright-opt --limit-sizes --limit-sizes --split-input-file %s | FileCheck %s

!column = tensor<?x1xf32, ["n"]>
!row = tensor<?xf32, ["m"]>
!table = tensor<?x?xf32, ["n", "m"]>

// CHECK-LABEL: @once_where_it_grows
// CHECK-NEXT: "graph.require"() {left = "4*m*n", relation = "<=", right = "281474976710656"}
// CHECK-NEXT: graph.add
// CHECK-NEXT: graph.multiply
func.func @once_where_it_grows(%x: !column, %y: !row) -> !table {
  %0 = "graph.add"(%x, %y) : (!column, !row) -> !table
  %1 = "graph.multiply"(%0, %y) : (!table, !row) -> !table
  return %1 : !table
}

// CHECK-LABEL: @no_larger_than_an_input
// CHECK-NEXT: graph.add
// CHECK-NEXT: return
func.func @no_larger_than_an_input(%x: !table, %y: !row) -> !table {
  %0 = "graph.add"(%x, %y) : (!table, !row) -> !table
  return %0 : !table
}
