// RUN: tilewright-opt --kernel-abi --split-input-file --verify-diagnostics %s | FileCheck %s

// A pointer for each buffer, a size for each symbol, and the call's state, where a failed malloc is noted.
// CHECK-LABEL: @kernel(%arg0: !llvm.ptr, %arg1: i64, %arg2: !llvm.ptr)
// CHECK-NOT: loop.symbol"
// CHECK: call @malloc
// CHECK: scf.if
// CHECK: memref.load
// CHECK: call @free
// CHECK-NEXT: } else {
// CHECK: llvm.getelementptr %arg2
// CHECK-NEXT: llvm.store
func.func @kernel(%out: memref<?xf32>) attributes {loop.symbols = ["n"], loop.work = "n"} {
  %c0 = arith.constant 0 : index
  %n = "loop.symbol"() {name = "n"} : () -> index
  %buffer = memref.alloc(%n) : memref<?xf32>
  %a = memref.load %buffer[%c0] : memref<?xf32>
  memref.store %a, %out[%c0] : memref<?xf32>
  return
}

// -----

// expected-error @below {{kernel-abi needs a kernel that has been through bufferize-kernels}}
func.func @on_tensors(%x: tensor<4xf32>) attributes {loop.symbols = [], loop.work = "1"} {
  return
}
