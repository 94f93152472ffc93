//! Names this build by the compiler's sources and dependencies, so that builds which share a
//! version number do not share a disk cache.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        hasher.write(&fs::read(path)?);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().filter(|entry| entry.exists()).try_for_each(|entry| hash_tree(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for tree in ["../../dialects", "../../lowering", "../../runtime", "../../Cargo.lock", "src"] {
        println!("cargo::rerun-if-changed={tree}");
        hash_tree(Path::new(tree), &mut hasher)?;
    }
    // Where the archive of `make dist` keeps the libraries that a machine may lack.
    println!("cargo::rustc-link-arg-bins=-Wl,-rpath,$ORIGIN/../lib/runnel");
    println!("cargo::rustc-env=RUNNEL_BUILD={:016x}", hasher.finish());
    Ok(())
}
