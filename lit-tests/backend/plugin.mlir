// RUN: rm -rf %t && mkdir %t && cp -L %S/../../examples/plugins/* %t && cd %t
// RUN: cc -shared -fPIC sqdist.c -o sqdist.so && cc -shared -fPIC gemm.c -o gemm.so

// What a call declares travels with it as text, through to the plan.
// RUN: runnel-opt %s --plugin sqdist.so --bind-calls --stablehlo-to-ein | runnel-opt | FileCheck %s
// RUN: runnel-opt %s --plugin sqdist.so --bind-calls --stablehlo-to-ein --ein-to-plan | runnel-opt \
// RUN:   | FileCheck %s --check-prefix=PLAN
// CHECK: ein.library(%arg0, %arg1) <custom(name="sqdist", config="a, \22b\22", results=[tensor<4x5xf32>],
// CHECK-SAME: shapes="(n,d),(m,d)->(n,m)", sliced="n,m", cost=2, ordered=false)>
// PLAN: plan.library({{.*}}) <custom(name="sqdist"

// RUN: runnel-opt layer.mlir --plugin gemm.so --stablehlo-to-ein --algebra=rules=gemm.rules \
// RUN:   | FileCheck %s --check-prefix=RULE
// RULE: ein.library({{.*}}) <custom(name="gemm"

// RUN: runnel-opt %s --plugin sqdist.so --vjp | FileCheck %s --check-prefix=VJP
// RUN: not runnel-opt %s --vjp 2>&1 | FileCheck %s --check-prefix=NO-GRADIENT
// VJP: stablehlo.custom_call @sqdist_gradient(%arg0, %arg1, %arg2)
// NO-GRADIENT: error: {{.*}}sqdist

// RUN: not runnel-opt %s --plugin absent.so 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: cannot load the plugin absent.so

func.func @main(%x: tensor<4x3xf32>, %y: tensor<5x3xf32>) -> tensor<4x5xf32> {
  %d = stablehlo.custom_call @sqdist(%x, %y) {backend_config = "a, \"b\""}
    : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  return %d : tensor<4x5xf32>
}
