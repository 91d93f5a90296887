// RUN: tilewright-opt --lower-graph --split-input-file %s | FileCheck %s

!t = tensor<8xf32>
!at = !graph.shape<[0]>

// A kernel that reads each element where it puts the new one works in the input's own memory.
// CHECK-LABEL: @main
// CHECK-NOT: "graph.alloc"
// CHECK: %[[SAME:.*]] = "graph.reshape"(%arg0)
// CHECK: builtin.unrealized_conversion_cast %arg0, %[[SAME]]
// CHECK: "graph.write"(%arg0, %[[SAME]],
func.func @main(%x: !t) {
  %at = "graph.shape"() : () -> !at
  %0 = "graph.exp"(%x) : (!t) -> !t
  %1 = "graph.write"(%x, %0, %at) : (!t, !t, !at) -> !t
  return
}

// -----

!t = tensor<8xf32>
!at = !graph.shape<[0]>

// Each write goes as early as it can, but not before what reads the old contents, nor before a check.
// CHECK-LABEL: @main
// CHECK: "graph.check_indices"
// CHECK: callee = @fused_exp
// CHECK: "graph.write"(%arg0,
// CHECK: callee = @fused_softmax
// CHECK: callee = @fused_tanh
// CHECK: "graph.write"(%arg1,
func.func @main(%x: !t, %y: !t, %i: tensor<i64>) -> !t {
  %at = "graph.shape"() : () -> !at
  %0 = "graph.softmax"(%y) {axis = 0} : (!t) -> !t
  "graph.check_indices"(%i) {extents = [8]} : (tensor<i64>) -> ()
  %1 = "graph.tanh"(%y) : (!t) -> !t
  %2 = "graph.write"(%y, %1, %at) : (!t, !t, !at) -> !t
  %3 = "graph.exp"(%x) : (!t) -> !t
  %4 = "graph.write"(%x, %3, %at) : (!t, !t, !at) -> !t
  return %0 : !t
}

// -----

!t = tensor<8xf32>
!at = !graph.shape<[0]>

// Any other has memory of its own. What was read before the write needs no copy.
// CHECK-LABEL: @main
// CHECK: %[[NEW:.*]] = "graph.alloc"
// CHECK-NOT: "graph.alloc"
// CHECK: "graph.write"(%arg0, %[[NEW]],
// CHECK-NOT: "graph.write"
func.func @main(%x: !t) {
  %at = "graph.shape"() : () -> !at
  %0 = "graph.slice"(%x) {starts = [7], sizes = [8], steps = [-1]} : (!t) -> !t
  %1 = "graph.write"(%x, %0, %at) : (!t, !t, !at) -> !t
  return
}

// -----

!t = tensor<8xf32>
!at = !graph.shape<[0]>

// Fusion moves the exp past the write, so it reads a copy.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[COPY:.*]] = "graph.alloc"
// CHECK: "graph.write"(%[[COPY]], %arg0,
// CHECK: %[[WRITTEN:.*]] = "graph.write"(%arg0, %arg1,
// CHECK: builtin.unrealized_conversion_cast %[[COPY]], %[[WRITTEN]],
func.func @main(%x: !t, %y: !t) -> !t {
  %at = "graph.shape"() : () -> !at
  %0 = "graph.exp"(%x) : (!t) -> !t
  %1 = "graph.write"(%x, %y, %at) : (!t, !t, !at) -> !t
  %2 = "graph.add"(%0, %1) : (!t, !t) -> !t
  return %2 : !t
}
