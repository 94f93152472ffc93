// A full disk leaves an older file as it was, and nothing beside it.
// RUN: rm -rf %t && mkdir -p %t/out && cd %t && echo older > out/result
// RUN: sh -c '(ulimit -f 0; runnel-opt %s -o out/result; echo "status $?") 2>&1 | cat' | FileCheck %s --check-prefix=FULL
// RUN: sh -c 'runnel-opt %s 2>&1 > /dev/full; echo "status $?"' | FileCheck %s --check-prefix=FULL
// FULL: error: {{File too large|No space left}}
// FULL-NEXT: status 1

// So does a fault in the program.
// RUN: echo nonsense | not runnel-opt -o out/result
// RUN: sh -c 'ls -A out; cat out/result' | FileCheck %s --check-prefix=OLDER --match-full-lines --implicit-check-not=draft
// OLDER: result
// OLDER-NEXT: older

// A closed pipe is no fault. The writer starts once `yes` has found that it is closed.
// RUN: sh -c '(yes 2> /dev/null; runnel-opt %s && runnel-opt %s -o /dev/stdout && touch succeeded) | true'
// RUN: test -f succeeded

// This file can be read, but there is no room to decode it.
// RUN: printf '//\r' > large.mlir && truncate -s 200M large.mlir
// RUN: sh -c 'ulimit -v 330000; runnel-opt large.mlir 2>&1; echo "status $?"' | FileCheck %s --check-prefix=MEMORY
// RUN: rm large.mlir
// MEMORY: error: out of memory
// MEMORY-NEXT: status 1

// RUN: sh -c 'CLICOLOR_FORCE=1 runnel-opt absent 2>&1 | cat -v' | FileCheck %s --check-prefix=COLOUR
// RUN: sh -c 'CLICOLOR_FORCE=1 NO_COLOR=1 runnel-opt absent 2>&1 | cat -v' | FileCheck %s --check-prefix=PLAIN
// COLOUR: absent: {{.*}}31merror:
// PLAIN: absent: error:

func.func private @f()
