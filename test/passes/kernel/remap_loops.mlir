// RUN: tilewright-opt --remap-loops --canonicalize %s | FileCheck %s

// Two loops are fused, and the fused loop is split by 8, which overshoots its 15 iterations.
// CHECK-LABEL: @fused_and_split
// CHECK: scf.for {{.*}} to %c2 step
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: arith.divui %{{.*}}, %c5
// CHECK: %[[J:.*]] = arith.remui %{{.*}}, %c5
// CHECK: memref.store {{.*}}, %[[J]]]
// CHECK: } {loop.kind = "parallel"}
// CHECK-NOT: loop.band
func.func @fused_and_split(%out: memref<3x5xf32>, %value: f32) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c0 to %c3 step %c1 {
    scf.for %j = %c0 to %c5 step %c1 {
      memref.store %value, %out[%i, %j] : memref<3x5xf32>
    } {loop.band = {band = 0, position = 1, extents = ["(e0*e1 + 7) // 8", 8], kinds = ["parallel", ""],
                    counters = ["(8*v0 + v1) // e1", "(8*v0 + v1) % e1"], margins = ["e0*e1 - 8*v0 - v1 - 1"]}}
  } {loop.band = {band = 0, position = 0, extents = ["(e0*e1 + 7) // 8", 8], kinds = ["parallel", ""],
                  counters = ["(8*v0 + v1) // e1", "(8*v0 + v1) % e1"], margins = ["e0*e1 - 8*v0 - v1 - 1"]}}
  return
}
