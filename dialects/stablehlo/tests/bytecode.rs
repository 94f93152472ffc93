//! Damaged and hostile bytecode gets an error. `lit-tests/bytecode` has the files that are valid.

use runnel_core::bytecode::{MAGIC, read};
use runnel_core::{Module, Registry};
use runnel_stablehlo::find_bytecode;

const OPS: &[u8] = include_bytes!("../../../lit-tests/bytecode/Inputs/ops-1.17.0.mlirbc");
const SHARDY: &[u8] = include_bytes!("../../../lit-tests/bytecode/Inputs/shardy-1.17.0.mlirbc");
const EXPORTED: &[u8] = include_bytes!("../../../lit-tests/bytecode/Inputs/norm.exported");

fn module(file: &[u8]) -> Result<Module, String> {
    let mut registry = Registry::new();
    runnel_stablehlo::register(&mut registry);
    let bytecode = find_bytecode(file).ok_or("not bytecode")?;
    read(&registry, "test.mlirbc", bytecode).map_err(|error| error.to_string())
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for length in MAGIC.len()..OPS.len() {
        let error = module(&OPS[..length]).unwrap_err();
        assert!(error.contains(": error: the bytecode is damaged: "), "{length}: {error}");
    }
}

#[test]
fn a_changed_byte_gives_an_error_or_a_module_that_prints() {
    for file in [OPS, SHARDY, EXPORTED] {
        let outcomes = (0..file.len()).map(|position| {
            let mut changed = file.to_vec();
            changed[position] ^= 1 << (position % 8);
            module(&changed).map(|module| module.to_string())
        });
        assert!(outcomes.filter(Result::is_err).count() > file.len() / 4);
    }
}

/// Numbers, each in the encoding that takes nine bytes unless one will do.
fn numbers(values: &[u64]) -> Vec<u8> {
    let encode = |&value: &u64| match value {
        ..128 => vec![(value as u8) << 1 | 1],
        _ => [&[0], &value.to_le_bytes()[..]].concat(),
    };
    values.iter().flat_map(encode).collect()
}

/// The start of a `builtin.module` op: its name, which parts it has, and its location.
fn module_op(parts: u8, location: u64) -> Vec<u8> {
    [numbers(&[0]), vec![parts], numbers(&[location])].concat()
}

/// A file of one op, whose builtin attributes are an unknown location, a string and then `more`.
fn file(more: &[Vec<u64>], op: &[u8]) -> Vec<u8> {
    let entries = [vec![15], vec![2, 0]].into_iter().chain(more.iter().cloned());
    let entries: Vec<_> = entries.map(|entry| numbers(&entry)).collect();
    let count = entries.len() as u64;
    let sizes: Vec<_> = entries.iter().map(|entry| (entry.len() as u64) << 1 | 1).collect();
    let sections = [
        [numbers(&[2, 7, 8]), b"builtin\0module\0".to_vec()].concat(),
        numbers(&[1, 0, 1, 0, 1, 1 << 1 | 1]),
        entries.concat(),
        [numbers(&[count, 0, 0, count]), numbers(&sizes)].concat(),
        [&numbers(&[1 << 1]), op].concat(),
    ];
    let sections =
        (0..).zip(sections).flat_map(|(id, data)| [vec![id], numbers(&[data.len() as u64]), data]);
    [MAGIC.to_vec(), numbers(&[6]), b"test\0".to_vec()]
        .into_iter()
        .chain(sections)
        .flatten()
        .collect()
}

/// A module with one attribute, the last of `entries`, which are numbered from 2.
fn with_attribute(mut entries: Vec<Vec<u64>>) -> Result<Module, String> {
    let last = entries.len() as u64 + 1;
    entries.push(vec![1, 1, 1, last]);
    module(&file(&entries, &[module_op(0x11, 0), numbers(&[last + 1, 1 << 1, 0])].concat()))
}

#[track_caller]
fn refuses(outcome: Result<Module, String>, expected: &str) {
    let error = outcome.unwrap_err();
    assert!(error.starts_with("test.mlirbc: error: ") && error.contains(expected), "{error}");
}

#[test]
fn attributes_cannot_nest_or_multiply_without_bound() {
    let chain = |length: u64, copies: u64| {
        let array = |inner| [vec![0, copies], vec![inner; copies as usize]].concat();
        with_attribute((1..=length).map(array).collect())
    };
    assert!(chain(2, 2).unwrap().to_string().contains(r#"[["builtin", "builtin"], ["builtin", "#));
    refuses(chain(100_000, 1), "nested more than");
    refuses(chain(50, 2), "times the size of the file");
    refuses(with_attribute(vec![vec![0, 1, 2]]), "nested more than");
    refuses(with_attribute(vec![vec![0, u64::MAX, 1]]), "it ends too early");
}

#[test]
fn regions_cannot_nest_without_bound() {
    let level = [module_op(0x10, 0), numbers(&[1 << 1, 1, 0, 1 << 1])].concat();
    refuses(module(&file(&[], &level.repeat(100_000))), "regions are nested more than");
}

#[test]
fn a_location_may_be_any_tangle() {
    let call_sites = (0..100_000).map(|inner| vec![10, inner + 2, inner + 3]);
    let entries: Vec<_> = call_sites.chain([vec![11, 1, 3, 7]]).collect();
    let at = |location| {
        module(&file(&entries, &[module_op(0x10, location), numbers(&[1 << 1, 0])].concat()))
    };
    assert_eq!(at(100_002).unwrap().location.to_string(), "builtin:3:7");
    assert_eq!(at(2).unwrap().location.to_string(), "<unknown>");
}

#[test]
fn a_newer_container_is_refused_by_its_version() {
    let newer = [MAGIC, &numbers(&[7]), &OPS[5..]].concat();
    refuses(module(&newer), "version 7 of MLIR bytecode, and the newest known is 6");
}
