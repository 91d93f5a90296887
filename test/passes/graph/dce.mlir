// RUN: tilewright-opt --graph-dce %s | FileCheck %s

!t = tensor<4xi64>

// CHECK-LABEL: @main
// CHECK-NEXT: graph.negative
// CHECK-NEXT: graph.check_indices
// CHECK-NEXT: graph.require
// CHECK-NEXT: call @called
// CHECK-NEXT: return
func.func @main(%x: !t) {
  %dead = "graph.relu"(%x) : (!t) -> !t
  %also_dead = "graph.add"(%dead, %dead) : (!t, !t) -> !t
  %checked = "graph.negative"(%x) : (!t) -> !t
  "graph.check_indices"(%checked) {extents = [3]} : (!t) -> ()
  "graph.require"() {left = "n", relation = "<=", right = "3"} : () -> ()
  call @called() : () -> ()
  return
}

// CHECK: func.func private @called
func.func private @called() { return }

// CHECK-NOT: @unused
func.func private @unused() {
  call @unused_in_turn() : () -> ()
  return
}
func.func private @unused_in_turn() { return }

// CHECK: func.func @public
// CHECK: func.func private @referred_to
func.func @public() -> (() -> ()) {
  %f = func.constant @referred_to : () -> ()
  return %f : () -> ()
}
func.func private @referred_to() { return }
