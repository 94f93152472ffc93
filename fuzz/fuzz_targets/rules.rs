//! Rule files, which are parsed and then tested on numbers.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = runnel_algebra::Rules::default().load("input", text) {
        drop(error.to_string());
    }
});
