// RUN: runnel-opt --allow-unregistered-dialect %s > %t
// RUN: runnel-opt --allow-unregistered-dialect %S/Inputs/container-v0.mlirbc | diff - %t
// RUN: runnel-opt --allow-unregistered-dialect %S/Inputs/container-v3.mlirbc | diff - %t
// RUN: runnel-opt --allow-unregistered-dialect %S/Inputs/container-v6.mlirbc | diff - %t
// RUN: not runnel-opt %S/Inputs/container-v6.mlirbc 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not runnel-opt %S/Inputs/unversioned.mlirbc 2>&1 | FileCheck %s --check-prefix=UNVERSIONED

// The versions of the container, with builtin attributes, types and resources.

// UNKNOWN: model.py:3:7: error: unknown op 'toy.source'
// UNVERSIONED: error: the bytecode of the dialect 'func' cannot be read: save the program as text
// UNVERSIONED: note: {{.*}}unversioned.mlirbc was written by MLIR

module @container {
  %0:2 = "toy.source"() {
    numbers = [true, -1 : i4, 255 : ui8, 9223372036854775807, 7 : index, 0.5 : f8E4M3FN, -2.0],
    arrays = [array<i64: 1, -2>, array<i1: true, false>, array<f32>, dense<[[1, 2]]> : tensor<1x2xi16>],
    weights = dense_resource<weights> : tensor<2xf32>,
    names = ["text", @a, @a::@b, {inner}],
    text = #toy.colour<red>,
    types = [(i32) -> complex<f32>, tuple<bf16, none>, tensor<*xui2>, tensor<?xf64, "encoding">, !toy.box<i1>]
  } : () -> (tensor<2xf32>, index) loc(callsite("f"("model.py":3:7 to :20) at fused["main.py":1:1, unknown]))
  "toy.loop"(%0#1, %0#0) ({
  ^bb0(%i: index):
    "toy.use"(%i, %0#0, %i) : (index, tensor<2xf32>, index) -> ()
  }, {}) : (index, tensor<2xf32>) -> ()
}

{-# dialect_resources: {builtin: {weights: "0x400000000000803F00000040"}} #-}
