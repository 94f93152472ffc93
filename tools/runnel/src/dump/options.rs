//! What to dump, and of which modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use regex_lite::Regex;
use runnel_exec::lock;

use crate::{Error, Log, Module, Result};

/// Where dumps go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpTarget {
    /// Standard output. Snapshots, which are not text, go to the current folder.
    Stdout,
    /// A folder, which is created.
    Folder(PathBuf),
}

/// A form in which a module is dumped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DumpFormat {
    /// MLIR text.
    Text,
    /// The ops as data.
    Json,
    /// A graph for Graphviz.
    Dot,
    /// One page that draws every stage.
    Html,
}

/// What to dump. With every field at its default, nothing is. Any one field implies the rest: to
/// standard output, as text, every module, before and after the pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DumpOptions {
    /// Where to write.
    pub to: Option<DumpTarget>,
    /// A regular expression that a module's name must contain.
    pub module_pattern: Option<String>,
    /// A regular expression for the passes after which to dump too.
    pub pass_pattern: Option<String>,
    /// The forms to write.
    pub formats: BTreeSet<DumpFormat>,
    /// Whether to write what the back end makes on its way to machine code.
    pub ir: bool,
    /// Whether each run leaves a [`Snapshot`](crate::Snapshot).
    pub snapshots: bool,
}

impl DumpOptions {
    pub(crate) fn is_enabled(&self) -> bool {
        *self != Self::default()
    }
}

pub(super) fn regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| Error::Options(format!("bad pattern {pattern:?}: {error}")))
}

/// The patterns for modules that a client has seen. Only when it is dropped is it known that one
/// will never match.
pub(crate) struct ModulePatterns {
    /// For each pattern, the names that it has passed over, until it matches one.
    misses: Mutex<BTreeMap<String, Option<BTreeSet<String>>>>,
    log: Log,
}

impl ModulePatterns {
    pub(crate) fn new(log: Log) -> Self {
        Self { misses: Mutex::default(), log }
    }

    pub(crate) fn choose(&self, options: &DumpOptions, module: &Module) -> Result<bool> {
        let Some(pattern) = &options.module_pattern else { return Ok(true) };
        let matches = regex(pattern)?.is_match(module.name());
        let mut misses = lock(&self.misses);
        match misses.entry(pattern.clone()).or_insert(Some(BTreeSet::new())) {
            Some(names) if !matches => _ = names.insert(module.name().into()),
            names => *names = None,
        }
        Ok(matches)
    }
}

impl Drop for ModulePatterns {
    fn drop(&mut self) {
        for (pattern, names) in lock(&self.misses).iter() {
            if let Some(names) = names {
                let names = Vec::from_iter(names);
                (self.log)(&format!(
                    "warning: the pattern {pattern:?} matches no module of {names:?}"
                ));
            }
        }
    }
}
