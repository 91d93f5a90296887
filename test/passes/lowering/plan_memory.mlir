// RUN: tilewright-opt --plan-memory --split-input-file %s | FileCheck %s

!t = tensor<4xf32>
!n = tensor<?xf32, ["n"]>

// A step never writes where it reads, a size may be symbolic, and the result is not in the arena.
// CHECK: graph.arena = "64*(max(128, 4*n + 124) // 64)"
// CHECK: "graph.alloc"() {graph.offset = "64"}
// CHECK: "graph.alloc"() {graph.offset = "0"}
// CHECK: "graph.alloc"() {graph.offset = "64"}
// CHECK: "graph.alloc"() :
func.func @main(%x: !n) -> !t {
  %0 = "graph.alloc"() : () -> !t
  %1 = "graph.alloc"() : () -> !t
  %first = builtin.unrealized_conversion_cast %0, %1 : !t, !t to tuple<!t, !t>
  "graph.launch_extern"(%first) {name = "step", inputs = 1} : (tuple<!t, !t>) -> ()
  %2 = "graph.alloc"() : () -> !n
  %3 = "graph.alloc"() : () -> !t
  %second = builtin.unrealized_conversion_cast %1, %2, %3 : !t, !n, !t to tuple<!t, !n, !t>
  "graph.launch_extern"(%second) {name = "step", inputs = 1} : (tuple<!t, !n, !t>) -> ()
  return %3 : !t
}

// -----

!t = tensor<4xf32>
!view = tensor<2x2xf32>

// A view keeps its place busy, and what is passed on in a tuple comes from the heap.
// CHECK: graph.arena = "128"
// CHECK: "graph.alloc"() {graph.offset = "0"}
// CHECK: "graph.alloc"() {graph.offset = "64"}
// CHECK: "graph.alloc"() :
func.func @main() -> tuple<!t> {
  %0 = "graph.alloc"() : () -> !t
  %view = "graph.reshape"(%0) {shape = [2, 2]} : (!t) -> !view
  %1 = "graph.alloc"() : () -> !t
  %2 = "graph.alloc"() : () -> !t
  %buffers = builtin.unrealized_conversion_cast %view, %1, %2 : !view, !t, !t to tuple<!view, !t, !t>
  "graph.launch_extern"(%buffers) {name = "step", inputs = 1} : (tuple<!view, !t, !t>) -> ()
  %result = builtin.unrealized_conversion_cast %2 : !t to tuple<!t>
  return %result : tuple<!t>
}
