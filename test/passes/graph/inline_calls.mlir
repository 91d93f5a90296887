// RUN: tilewright-opt --inline-calls --split-input-file --verify-diagnostics %s | FileCheck %s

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
