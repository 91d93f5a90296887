// RUN: tilewright-opt --inline --split-input-file --verify-diagnostics %s | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @main
// CHECK-NEXT: %0 = "graph.exp"(%arg0)
// CHECK-NEXT: %1 = "graph.exp"(%0)
// CHECK-NEXT: %2 = call @external(%1)
// CHECK-NEXT: return %2, %arg0
// CHECK-NOT: @twice
func.func @main(%x: !t) -> (!t, !t) {
  %0:2 = call @twice(%x) : (!t) -> (!t, !t)
  %1 = call @external(%0#0) : (!t) -> !t
  return %1, %0#1 : !t, !t
}

func.func private @twice(%x: !t) -> (!t, !t) {
  %0 = call @once(%x) : (!t) -> !t
  %1 = call @once(%0) : (!t) -> !t
  return %1, %x : !t, !t
}

func.func private @once(%x: !t) -> !t {
  %0 = "graph.exp"(%x) : (!t) -> !t
  return %0 : !t
}

func.func private @external(!t) -> !t

// -----

func.func @ping() {
  call @pong() : () -> ()
  return
}

func.func @pong() {
  // expected-error @below {{@ping calls itself}}
  call @ping() : () -> ()
  return
}

// -----

!t = tensor<4xf32>
!n = tensor<?xf32, ["n"]>
!m = tensor<?xf32, ["m"]>
!longer = tensor<?xf32, ["n + 1"]>

// The callee's n is 4, so the second argument is checked to be 5 long.
// CHECK-LABEL: @sizes
// CHECK-NEXT: %0 = "graph.match_shape"(%arg1) : (tensor<?xf32, ["m"]>) -> tensor<5xf32>
// CHECK-NEXT: %1 = "graph.slice"(%0) {sizes = [4]
// CHECK-NEXT: %2 = "graph.add"(%arg0, %1)
// CHECK-NEXT: return %2
// CHECK-NOT: @shifted
func.func @sizes(%x: !t, %y: !m) -> !t {
  %0 = builtin.unrealized_conversion_cast %x, %y : !t, !m to tuple<!t, !m>
  %1 = "graph.call"(%0) {callee = @shifted} : (tuple<!t, !m>) -> !t
  return %1 : !t
}

func.func private @shifted(%x: !n, %y: !longer) -> !n {
  %0 = "graph.slice"(%y) {starts = [1], sizes = ["n"], steps = [1]} : (!longer) -> !n
  %1 = "graph.add"(%x, %0) : (!n, !n) -> !n
  return %1 : !n
}

// CHECK-LABEL: @recursive
// CHECK: "graph.call"(%0) {callee = @recursive}
func.func @recursive(%x: !t) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : !t to tuple<!t>
  %1 = "graph.call"(%0) {callee = @recursive} : (tuple<!t>) -> !t
  return %1 : !t
}
