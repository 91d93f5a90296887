// Flags, pipelines and both kinds of pass run in the order given.
// RUN: tilewright-opt %s --expand-math --canonicalize='max-iterations=2 top-down=false' \
// RUN:   --pass-pipeline='builtin.module(graph-dce,func.func(cse))' -symbol-dce --mlir-print-ir-after-all \
// RUN:   -o %t 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: IR Dump After expand-math
// ORDER: arith.addi
// ORDER: IR Dump After canonicalize{max-iterations=2 top-down=false}
// ORDER-NOT: arith.addi
// ORDER: IR Dump After graph-dce
// ORDER: IR Dump After func.func(cse)
// ORDER: IR Dump After symbol-dce

// RUN: FileCheck %s < %t
// RUN: tilewright-opt - --canonicalize < %s | tilewright-opt | FileCheck %s
// CHECK: func.func @f(%[[X:.*]]: i32)
// CHECK-NEXT: return %[[X]]

// RUN: tilewright-opt %s --mlir-print-debuginfo | FileCheck %s --check-prefix=PLACES
// PLACES: opt_passes.mlir":{{[0-9]+}}:8

// RUN: tilewright-opt %s --cse --mlir-timing -o /dev/null 2>&1 | FileCheck %s --check-prefix=TIMING
// TIMING: Wall Time
// TIMING: %) cse
// TIMING: (100.0%) Total

// RUN: tilewright-opt --list-passes | FileCheck %s --check-prefix=LIST
// LIST: --expand-math Replace exp
// LIST: Pipelines:
// LIST: --lower-kernel {{.*}}expand-math

// RUN: not tilewright-opt %s --no-such-pass 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: there is no pass "no-such-pass"

func.func @f(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %y = arith.addi %x, %zero : i32
  return %y : i32
}
