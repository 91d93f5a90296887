// RUN: tilewright-opt --compress-weights=int4 --target=cpu:haswell %s | FileCheck %s --check-prefixes=CHECK,INT4
// RUN: tilewright-opt --compress-weights=float16 --target=cpu:haswell %s | FileCheck %s --check-prefixes=CHECK,HALF

!x = tensor<?x64xf32, ["n"]>
!w = tensor<64x64xf32>

// CHECK-LABEL: @main
// INT4: "graph.matmul_quantized"({{.*}}) {bits = 4 : i64, columns = 64 : i64}
// INT4-SAME: tensor<2x2x4x32xi32>, tensor<2x2x2x32xbf16>
// HALF: "graph.matmul_packed"({{.*}}xf16>)
// An input is no weight.
// CHECK: "graph.matmul"({{.*}}, %arg1)
func.func @main(%x: !x, %given: !w) -> !x {
  %w = "graph.constant"() {value = dense<0.5> : !w} : () -> !w
  %0 = "graph.matmul"(%x, %w) : (!x, !w) -> !x
  %1 = "graph.matmul"(%0, %given) : (!x, !w) -> !x
  return %1 : !x
}
