// RUN: runnel run %s --input '[0, 1152921504606846976]' | FileCheck %s

// The gap is small, but the multiple of what it is taken from wraps.

// CHECK: [true, false]
func.func @main(%x: tensor<2xi64>) -> tensor<2xi1> {
  %least = stablehlo.constant dense<0x7FFFFFFFFFFFFFB> : tensor<2xi64>
  %middle = stablehlo.constant dense<0x800000000000000> : tensor<2xi64>
  %most = stablehlo.constant dense<0x800000000000005> : tensor<2xi64>
  %scale = stablehlo.constant dense<16> : tensor<2xi64>
  %bound = stablehlo.constant dense<-5> : tensor<2xi64>
  %near = stablehlo.clamp %least, %x, %most : tensor<2xi64>
  %gap = stablehlo.subtract %near, %middle : tensor<2xi64>
  %scaled = stablehlo.multiply %gap, %scale : tensor<2xi64>
  %below = stablehlo.compare LT, %scaled, %bound : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi1>
  return %below : tensor<2xi1>
}
