// RUN: tilewright-opt --insert-checks --lower-graph --emit-host %s | FileCheck %s
// RUN: not tilewright-opt --emit-host %s 2>&1 | FileCheck %s --check-prefix=UNPLANNED
// RUN: not tilewright-opt --plan-memory --fuse --legalize --emit-host %s 2>&1 | FileCheck %s --check-prefix=UNPLANNED
// RUN: not tilewright-opt --plan-memory --emit-host %s 2>&1 | FileCheck %s --check-prefix=UNFUSED

// UNPLANNED: emit-host needs a main that has been through plan-memory
// UNFUSED: graph.take can't be compiled in a graph function

!ids = tensor<?xi32, ["n"]>
!y = tensor<?xf32, ["n"]>

// A bad index returns before the kernel runs. A kernel with no elements to write is not called.
// CHECK-LABEL: llvm.func @tw_main(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: !llvm.ptr)
// CHECK: scf.for
// CHECK: arith.extsi
// CHECK: cf.cond_br %{{.*}}, ^[[EXIT:bb[0-9]+]], ^
// CHECK: call @fused_take({{.*}}, %arg3) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
// CHECK-NOT: call
// CHECK: ^[[EXIT]]:
// CHECK-NOT: call
// CHECK: llvm.return
// CHECK: func.func private @fused_take(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr)
// CHECK-NOT: func.func
func.func @main(%table: tensor<9xf32>, %ids: !ids, %empty: tensor<0xf32>) -> (!y, tensor<0xf32>) {
  %0 = "graph.take"(%table, %ids) {axis = 0} : (tensor<9xf32>, !ids) -> !y
  %1 = "graph.exp"(%empty) : (tensor<0xf32>) -> tensor<0xf32>
  return %0, %1 : !y, tensor<0xf32>
}
