// RUN: tilewright-opt --drop-gradient-marks %s | FileCheck %s

// CHECK: %[[W:.*]] = "graph.constant"() {value =
// CHECK-NEXT: return %[[W]]
func.func @main() -> tensor<f32> {
  %0 = "graph.constant"() {tw.buffer, tw.name = "w", value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "graph.stop_gradient"(%0) : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
