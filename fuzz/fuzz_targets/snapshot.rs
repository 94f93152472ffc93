//! Snapshots, which are read and not replayed.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(snapshot) = runnel::Snapshot::from_bytes(&runnel_fuzz::with_checksum(file)) {
        // Formatting reads the elements of each tensor.
        drop(format!("{snapshot:?} {:?}", snapshot.options()));
    }
});
