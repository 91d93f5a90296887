// RUN: tilewright-opt --split-input-file --verify-diagnostics --gradient='wrt=w' %s
// RUN: not tilewright-opt --split-input-file --gradient='w' %s 2>&1 | FileCheck %s
// CHECK: gradient takes "wrt=name,name" and "of=result", not "w"

func.func @main(%w: tensor<2xf32> {tw.name = "w"}) -> (tensor<2xf32> {tw.name = "y"}) {
  // expected-error @below {{the result "y" is a float32(2), and only a float scalar has a gradient}}
  %0 = "graph.exp"(%w) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// expected-error @below {{main has 2 results (output0, output1): say with `of` which to differentiate}}
func.func @main(%w: tensor<f32> {tw.name = "w"}) -> (tensor<f32>, tensor<f32>) {
  return %w, %w : tensor<f32>, tensor<f32>
}

// -----

// expected-error @below {{wrt names "w", which is a int64(): only floats and tuples of them have gradients}}
func.func @main(%w: tensor<i64> {tw.name = "w"}, %x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @below {{wrt names "w", which is no input or weight; they are x}}
func.func @main(%x: tensor<f32> {tw.name = "x"}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @main(%w: tensor<f16> {tw.name = "w"}) -> tensor<bf16> {
  // expected-error @below {{bitcast has no gradient: give it one with graph.register_gradient}}
  %0 = "graph.bitcast"(%w) {dtype = "bfloat16"} : (tensor<f16>) -> tensor<bf16>
  return %0 : tensor<bf16>
}

// -----

func.func @main() -> tensor<f32> {
  // expected-error @below {{different weights are named "w"}}
  %0 = "graph.constant"() {tw.name = "w", value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "graph.constant"() {tw.name = "w", value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "graph.add"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %2 : tensor<f32>
}
