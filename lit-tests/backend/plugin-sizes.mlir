// A field that Runnel does not have may be there, as long as it is not set.
// RUN: cc -shared -fPIC %S/Inputs/later.c '-DSIZE=sizeof plugin' -DLATER=0 -o %t.so
// RUN: runnel-opt %s --plugin %t.so | FileCheck %s
// CHECK: func.func @main

// RUN: cc -shared -fPIC %S/Inputs/later.c '-DSIZE=sizeof plugin' -DLATER=1 -o %t.so
// RUN: not runnel-opt %s --plugin %t.so 2>&1 | FileCheck %s --check-prefix=LATER
// LATER: its RunnelPlugin sets a field that only a later release of Runnel has

// RUN: cc -shared -fPIC %S/Inputs/later.c -DSIZE=0 -DLATER=0 -o %t.so
// RUN: not runnel-opt %s --plugin %t.so 2>&1 | FileCheck %s --check-prefix=UNSIZED
// UNSIZED: its RunnelPlugin has the `size` 0, which is not its `sizeof`

func.func @main() {
  return
}
