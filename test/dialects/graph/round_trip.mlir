// RUN: tilewright-opt %s -o %t.first
// RUN: tilewright-opt %t.first -o %t.second
// RUN: diff %t.first %t.second
// RUN: FileCheck %s < %t.second

// CHECK: module attributes {tw.version = 1 : i64}

// Sizes come out in normal form.
// CHECK-LABEL: @symbolic(%arg0: tensor<?x4xf32, ["2*n + 1"]> {tw.name = "x"}) -> tensor<?xf32, ["8*n + 4"]>
// CHECK-NEXT: "graph.require"() {left = "n", relation = "<=", right = "min(m, 512)"}
// CHECK-NEXT: "graph.reshape"(%arg0) {{.*}} -> tensor<?xf32, ["8*n + 4"]>
!x = tensor<?x4xf32, ["n + 1 + n"]>
!flat = tensor<?xf32, ["4*(2*n + 1)"]>
func.func @symbolic(%x: !x {tw.name = "x"}) -> !flat {
  "graph.require"() {left = "n", relation = "<=", right = "min(m, 512)"} : () -> ()
  %0 = "graph.reshape"(%x) {shape = ["8*n + 4"]} : (!x) -> !flat
  return %0 : !flat
}

// CHECK-LABEL: @constants
// CHECK-NEXT: dense<[true, false]> : tensor<2xi1>
// CHECK-NEXT: dense<255> : tensor<ui8>
// CHECK-NEXT: dense<0x7FC00000> : tensor<f32>
// CHECK-NEXT: dense<> : tensor<0xf64>
// CHECK-NEXT: "graph.weight"() {key = "w9f64a747e1b97f131fabb6b4"}
func.func @constants() {
  %0 = "graph.constant"() {value = dense<[true, false]> : tensor<2xi1>} : () -> tensor<2xi1>
  %1 = "graph.constant"() {value = dense<255> : tensor<ui8>} : () -> tensor<ui8>
  %2 = "graph.constant"() {value = dense<0x7FC00000> : tensor<f32>} : () -> tensor<f32>
  %3 = "graph.constant"() {value = dense<> : tensor<0xf64>} : () -> tensor<0xf64>
  %4 = "graph.weight"() {key = "w9f64a747e1b97f131fabb6b4"} : () -> tensor<4xi8>
  return
}

// CHECK: w9f64a747e1b97f131fabb6b4: "01020304"
{-#
  external_resources: {
    tilewright: {
      w9f64a747e1b97f131fabb6b4: "01020304"
    }
  }
#-}
