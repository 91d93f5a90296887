// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --lower-gpu-kernel | FileCheck %s
// RUN: not tilewright-opt %S/Inputs/row_sums.mlir --lower-gpu-kernel 2>&1 | FileCheck %s --check-prefix=CPU

// CHECK-NOT: gpu.module
// CHECK: llvm.func @main_0{{.*}}nvvm.kernel
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK: nvvm.shfl.sync bfly
// CHECK: nvvm.barrier

// CPU: this pass needs a GPU target, such as --target=cuda:sm_80, not "cpu"
