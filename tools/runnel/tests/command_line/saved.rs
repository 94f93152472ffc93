//! What outlives a command: `.rnl` files, the disk cache and snapshots.

use std::fs;

use sha2::{Digest, Sha256};

use super::{Folder, INPUTS, PRINTED};

/// Changes a stored file, and gives it the checksum that its new content has.
fn forge(file: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut file = file.to_vec();
    change(&mut file);
    let checksum = Sha256::new().chain_update(&file[..12]).chain_update(&file[44..]).finalize();
    file[12..44].copy_from_slice(&checksum);
    file
}

fn replace(file: &mut [u8], old: &[u8], new: &[u8]) {
    let position = file.windows(old.len()).rposition(|window| window == old).unwrap();
    file[position..][..new.len()].copy_from_slice(new);
}

/// Checks that `command` refuses each way of spoiling `file`, which it is given as `name`.
fn refuses_spoilt_copies(folder: &Folder, file: &[u8], name: &str, command: &str) {
    let mut flipped = file.to_vec();
    flipped[file.len() - 9] ^= 4;
    let copies = [
        (file[..file.len() / 2].to_vec(), "is truncated or has been altered"),
        (file[..5].to_vec(), "is truncated or has been altered"),
        (flipped, "is truncated or has been altered"),
        (forge(file, |file| file[8] = 99), "has format version 99"),
        (b"something else".to_vec(), "this is not a"),
    ];
    for (copy, reason) in copies {
        folder.write(name, copy);
        let message = folder.fails(command, 1);
        assert!(
            message.starts_with(&format!("error: {name}: ")) && message.contains(reason),
            "{message}"
        );
    }
}

#[test]
fn a_compiled_file_runs_without_compiling_unless_other_code_is_asked_for() {
    let folder = Folder::new();
    folder.succeeds("compile product.mlir -o p.rnl --float strict");
    fs::remove_file(folder.path("product.mlir")).unwrap();
    for (flags, log) in [
        ("--threads 1", "runnel: loaded the compiled code of product.mlir"),
        ("--float strict", "runnel: loaded the compiled code of product.mlir"),
        ("--float fast", "runnel: compiled product for cpu"),
        ("--backend interpreter", "runnel: compiled product for interpreter"),
    ] {
        let outcome = folder.succeeds(&format!("run p.rnl {INPUTS} --verbose {flags}"));
        assert!(outcome.stdout == PRINTED && outcome.stderr.starts_with(log), "{outcome:?}");
    }
    let file = fs::read(folder.path("p.rnl")).unwrap();
    refuses_spoilt_copies(&folder, &file, "bad.rnl", &format!("run bad.rnl {INPUTS}"));
}

#[test]
fn code_that_cannot_run_here_is_compiled_again_from_its_source() {
    let folder = Folder::new();
    folder.succeeds("compile product.mlir -o p.rnl --target-cpu x86-64-v3");
    let file = fs::read(folder.path("p.rnl")).unwrap();
    for (stamp, reason) in
        [(b"\x06x86_64\x7f", "another release"), (b"\x06mips64\x01", "it is for mips64")]
    {
        folder.write("p.rnl", forge(&file, |file| replace(file, b"\x06x86_64\x01", stamp)));
        let outcome = folder.succeeds(&format!("run p.rnl {INPUTS}"));
        assert!(outcome.stdout == PRINTED && outcome.stderr.contains(reason), "{outcome:?}");
    }
}

#[test]
fn other_code_is_for_this_processor_if_it_lacks_what_the_file_was_for() {
    let folder = Folder::new();
    folder.succeeds("compile product.mlir -o p.rnl --target-cpu x86-64-v4");
    assert_eq!(folder.succeeds(&format!("run p.rnl {INPUTS} --float strict")).stdout, PRINTED);
}

#[test]
fn the_first_formats_are_still_read() {
    let folder = Folder::new();
    folder.write("old.rnl", include_bytes!("../fixtures/product-v1.rnl"));
    folder.write("old.snapshot", include_bytes!("../fixtures/product-v1.snapshot"));
    assert_eq!(folder.succeeds(&format!("run old.rnl {INPUTS}")).stdout, PRINTED);
    assert!(folder.succeeds("replay old.snapshot").stdout.contains("bit for bit"));
}

#[test]
fn every_option_of_the_first_formats_is_still_read() {
    let folder = Folder::new();
    let old = include_bytes!("../fixtures/options-v1.snapshot");
    folder.write("old", old);
    let replayed = folder.succeeds("replay old --dump-to new --dump-snapshots");
    assert!(replayed.stdout.contains("bit for bit"), "{replayed:?}");
    let name = folder.list("new").into_iter().find(|it| it.ends_with(".snapshot")).unwrap();
    let options = |file: &[u8]| {
        let start = file.windows(10).position(|it| it == br#"{"backend""#).unwrap();
        let mut values = serde_json::Deserializer::from_slice(&file[start..]).into_iter();
        let options: serde_json::Map<_, _> = values.next().unwrap().unwrap();
        options
    };
    let new = options(&fs::read(folder.path("new").join(name)).unwrap());
    options(old).iter().for_each(|(key, value)| assert_eq!(&new[key], value, "{key}"));
}

#[test]
fn the_disk_cache_is_hit_and_a_damaged_entry_is_compiled_again() {
    let folder = Folder::new();
    let log = || {
        let outcome =
            folder.succeeds(&format!("run product.mlir {INPUTS} --cache-dir c --verbose"));
        assert_eq!(outcome.stdout, PRINTED);
        outcome.stderr
    };
    let hit = "runnel: cache hit on disk for product\n";
    assert!(log().starts_with("runnel: compiled product"));
    assert_eq!(log(), hit);
    let [entry] = &folder.list("c")[..] else { panic!("expected one entry") };
    folder.write(&format!("c/{entry}"), &fs::read(folder.path("c").join(entry)).unwrap()[..200]);
    assert!(log().contains("truncated or has been altered\nrunnel: compiled product"));
    assert_eq!(log(), hit);
    let unwritable = folder.succeeds(&format!("run product.mlir {INPUTS} --cache-dir x.npy"));
    assert!(unwritable.stdout == PRINTED && unwritable.stderr.contains("warning: cannot write"));
}

#[test]
fn a_snapshot_replays_on_either_back_end_and_other_results_are_noticed() {
    let folder = Folder::new();
    let log = folder
        .succeeds(&format!("run product.mlir {INPUTS} --repeat 2 --dump-to d --dump-snapshots"))
        .stderr;
    let snapshots: Vec<_> =
        folder.list("d").into_iter().filter(|name| name.ends_with(".snapshot")).collect();
    assert!(snapshots.len() == 2 && log.contains(&snapshots[1]), "{log}");
    let file = fs::read(folder.path("d").join(&snapshots[0])).unwrap();
    folder.write("s", &file);
    let replayed = folder.succeeds("replay s --repeat 3 --verbose");
    assert_eq!(replayed.stdout, "the results match the snapshot bit for bit; runs: 3\n");
    assert_eq!(replayed.stderr.lines().count(), 1, "it compiles once");

    let with_result =
        |value: f32| forge(&file, |f| replace(f, &50f32.to_le_bytes(), &value.to_le_bytes()));
    folder.write("near", with_result(50f32.next_up()));
    folder.write("far", with_result(51.0));
    assert!(folder.fails("replay near", 1).contains("element 1 of result 0 is 50.0, not 50.000"));
    assert!(
        folder.succeeds("replay near --backend interpreter").stdout.contains("within rounding")
    );
    folder.fails("replay near --backend interpreter --tolerance 0", 1);
    folder.fails("replay far --backend interpreter", 1);
    refuses_spoilt_copies(&folder, &file, "bad", "replay bad");
}
