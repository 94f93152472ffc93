//! `.rnl` files, up to the checks of their steps. No machine code runs, and none that the fuzzer
//! has changed is loaded: that is trusted as a shared library is.
#![no_main]

use std::sync::LazyLock;

use runnel_exec::{CustomCalls, Grid, NativeCode, Program};

/// The fields of a file, of which the last is its encoded program.
type Fields<'a> = (&'a str, &'a [u8], &'a str, Grid, &'a str, u32, &'a [u8]);

fn program(file: &[u8]) -> Option<Program> {
    let fields: Fields<'_> = postcard::from_bytes(file.get(44..)?).ok()?;
    postcard::from_bytes(fields.6).ok()
}

static TRUSTED: LazyLock<Program> = LazyLock::new(|| {
    program(include_bytes!("../../runtime/exec/tests/fixtures/product.rnl")).unwrap()
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    drop(runnel::RnlFile::from_bytes(&runnel_fuzz::with_checksum(file)));
    let Some(mut program) = program(file) else { return };
    (program.objects, program.target) = (TRUSTED.objects.clone(), Default::default());
    for kernel in &mut program.kernels {
        kernel.symbol.clone_from(&TRUSTED.kernels[0].symbol);
    }
    drop(NativeCode::load(program, &CustomCalls::default()).map_err(|error| error.to_string()));
});
