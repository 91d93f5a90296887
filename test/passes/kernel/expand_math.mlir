// RUN: tilewright-opt %s --expand-math | FileCheck %s

// CHECK-LABEL: func.func @exp(
// CHECK-NOT: math.{{exp|fma|floor|round}}
// CHECK: arith.mulf {{.*}} fastmath<contract> : vector<8xf32>
// CHECK: arith.shli {{.*}} : vector<8xi32>
// CHECK-NOT: {{math\.|arith.divf}}
// CHECK: return
func.func @exp(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.exp %x : vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK-LABEL: func.func @erf_divides_once(
// CHECK-NOT: {{math\.}}
// CHECK: arith.divf {{.*}} : vector<3xf32>
// CHECK-NOT: {{math\.|arith.divf}}
// CHECK: return
func.func @erf_divides_once(%x: vector<3xf32>) -> vector<3xf32> {
  %y = math.erf %x : vector<3xf32>
  return %y : vector<3xf32>
}

// CHECK-LABEL: func.func @scalars_in_a_region(
// CHECK: scf.if
// CHECK-NOT: {{math\.|vector|scf.if}}
// CHECK: return
func.func @scalars_in_a_region(%x: f32, %wanted: i1) -> f32 {
  %result = scf.if %wanted -> f32 {
    %y = math.tanh %x : f32
    %z = math.log %y : f32
    scf.yield %z : f32
  } else {
    scf.yield %x : f32
  }
  return %result : f32
}

// CHECK-LABEL: func.func @others_stay(
// CHECK-NEXT: math.exp {{.*}} : f64
// CHECK-NEXT: math.erf {{.*}} : vector<4xf64>
// CHECK-NEXT: math.log {{.*}} : tensor<4xf32>
// CHECK-NEXT: math.sin {{.*}} : f32
// CHECK-NEXT: return
func.func @others_stay(%a: f64, %b: vector<4xf64>, %c: tensor<4xf32>, %d: f32) {
  %0 = math.exp %a : f64
  %1 = math.erf %b : vector<4xf64>
  %2 = math.log %c : tensor<4xf32>
  %3 = math.sin %d : f32
  return
}
