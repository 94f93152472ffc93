// RUN: runnel-opt --help | FileCheck %s --check-prefix=HELP
// HELP: Passes
// HELP: --cse
// HELP: --specialize[=<OPTIONS>]

// RUN: not runnel-opt %s --pass-pipeline nothing 2>&1 | FileCheck %s --check-prefix=PASS
// PASS: there is no pass 'nothing'

// RUN: not runnel-opt %t.missing 2>&1 | FileCheck %s --check-prefix=FILE
// FILE: .missing: error:

// RUN: runnel-opt %s --allow-unregistered-dialect --mlir-print-op-generic --mlir-print-debuginfo | FileCheck %s
// CHECK: "func.func"() <{function_type = () -> (), sym_name = "f"}> ({
// CHECK-NEXT: "other.op"() : () -> () loc("step"("model.py":3:4))

// RUN: not runnel-opt %s 2>&1 | FileCheck %s --check-prefix=UNKNOWN
func.func @f() {
  // UNKNOWN: command-line.mlir:[[@LINE+1]]:3: error: unknown op 'other.op'
  "other.op"() : () -> () loc("step"("model.py":3:4))
  return
}
