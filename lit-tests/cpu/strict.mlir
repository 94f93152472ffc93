// RUN: rm -rf %t && runnel run %s --random-inputs --target-cpu x86-64-v3 --dump-ir --dump-to %t/default
// RUN: cat %t/default/*.s | FileCheck %s
// RUN: runnel run %s --random-inputs --target-cpu x86-64-v3 --float strict --dump-ir --dump-to %t/strict
// RUN: cat %t/strict/*.s | FileCheck %s --check-prefix=STRICT --implicit-check-not=vfmadd

// LLVM fuses no multiplication and addition that the plan keeps apart.
// CHECK: vfmadd{{[0-9]+}}ps {{.*}}ymm
// STRICT: vmulps {{.*}}ymm
// STRICT: vaddps {{.*}}ymm
func.func @main(%x: tensor<64x64xf32>, %y: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %product = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  return %product : tensor<64x64xf32>
}
