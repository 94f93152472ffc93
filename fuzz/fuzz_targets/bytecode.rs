//! MLIR bytecode, bare or in a flatbuffer.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use runnel::ir::bytecode::MAGIC;

fuzz_target!(|file: &[u8]| -> Corpus {
    if !file.windows(MAGIC.len()).any(|window| window == MAGIC) {
        return Corpus::Reject;
    }
    runnel_fuzz::read_program(file);
    Corpus::Keep
});
