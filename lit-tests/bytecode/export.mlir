// RUN: runnel-opt %S/Inputs/norm.exported --mlir-print-debuginfo | FileCheck %s
// RUN: not runnel-opt %S/Inputs/norm.exported --specialize='tensor<0xf32>' 2>&1 | FileCheck %s --check-prefix=ERROR

// What jax.export serialises, for a function of a vector of any length.

// CHECK: func.func public @main(%{{.*}}: tensor<?xf32>
// CHECK: call @norm({{.*}}"generate.py":[[LINE:[0-9]+]]:
// An op in one of JAX's own functions has the line of the call.
// CHECK: stablehlo.sqrt {{.*}}"generate.py":[[LINE]]:

// ERROR: error: 'stablehlo.custom_call' op asserts on the shapes {{.*}} 'n' = 0
