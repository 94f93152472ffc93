//! MLIR text.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| runnel_fuzz::read_program(text));
