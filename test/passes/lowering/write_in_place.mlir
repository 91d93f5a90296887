// RUN: tilewright-opt --lower-graph --split-input-file %s | FileCheck %s

!t = tensor<8xf32>
!at = !graph.shape<[0]>

// What was read before the write needs no copy.
// CHECK-LABEL: @main
// CHECK: %[[NEW:.*]] = "graph.alloc"
// CHECK-NOT: "graph.alloc"
// CHECK: "graph.write"(%arg0, %[[NEW]],
// CHECK-NOT: "graph.write"
func.func @main(%x: !t) {
  %at = "graph.shape"() : () -> !at
  %0 = "graph.exp"(%x) : (!t) -> !t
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
