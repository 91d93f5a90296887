// RUN: tilewright-opt --plan-memory %s | FileCheck %s

!t = tensor<4xf32>
!n = tensor<?xf32, ["n"]>

func.func private @step(!t) -> !t
func.func private @grow(!t) -> !n
func.func private @shrink(!n) -> !t
func.func private @join(!t, tensor<2x2xf32>) -> !t

// A kernel never writes the slot that it reads, and the result goes to the caller's memory.
// CHECK-LABEL: @chain
// CHECK-SAME: graph.slots = ["max(16, 4*n)", 16]
// CHECK-NEXT: graph.slots = [0]
// CHECK-NEXT: graph.slots = [1]
// CHECK-NEXT: graph.slots = [0]
// CHECK-NEXT: graph.slots = [-1]
func.func @chain(%x: !t) -> !t {
  %0 = call @step(%x) : (!t) -> !t
  %1 = call @step(%0) : (!t) -> !t
  %2 = call @grow(%1) : (!t) -> !n
  %3 = call @shrink(%2) : (!n) -> !t
  return %3 : !t
}

// CHECK-LABEL: @a_view_keeps_its_slot
// CHECK-SAME: graph.slots = [16, 16, 16]
// CHECK-NEXT: graph.slots = [0]
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: graph.slots = [1]
// CHECK-NEXT: graph.slots = [2]
func.func @a_view_keeps_its_slot(%x: !t) -> !t {
  %0 = call @step(%x) : (!t) -> !t
  %view = "graph.reshape"(%0) {shape = [2, 2]} : (!t) -> tensor<2x2xf32>
  %1 = call @step(%0) : (!t) -> !t
  %2 = call @step(%1) : (!t) -> !t
  %3 = call @join(%2, %view) : (!t, tensor<2x2xf32>) -> !t
  return %3 : !t
}
