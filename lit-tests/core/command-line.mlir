// RUN: runnel-opt --help | FileCheck %s --check-prefix=HELP
// HELP: Passes
// HELP: --cse
// HELP: --specialize[=<OPTIONS>]
// HELP: Example:

// RUN: not runnel-opt %s --pass-pipeline nothing 2>&1 | FileCheck %s --check-prefix=PASS
// PASS: there is no pass 'nothing'

// RUN: not runnel-opt %s --pass-pipeline inline,canonicalise 2>&1 | FileCheck %s --check-prefix=NEAR
// RUN: not runnel-opt %s --canonicalise 2>&1 | FileCheck %s --check-prefix=NEAR
// NEAR: {{did you mean '|a similar argument exists: '--}}canonicalize'

// RUN: runnel-opt --completions zsh | FileCheck %s --check-prefix=ZSH
// ZSH: #compdef runnel-opt
// ZSH: --ein-to-plan

// The reference is current. To renew it: runnel-opt --show-dialects > docs/dialects.md
// RUN: runnel-opt --show-dialects | diff - %S/../../docs/dialects.md

// RUN: printf '\357\273\277// a comment\rfunc.func private @marked()\r' | runnel-opt | FileCheck %s --check-prefix=MARK
// MARK: @marked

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
