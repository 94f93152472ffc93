//! Showing a module on its way through the pipeline.

mod dot;
mod graph;
mod html;
mod json;
mod layout;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use regex_lite::Regex;

use self::graph::Graph;
use crate::module::Source;
use crate::snapshot::Recorder;
use crate::{Error, Log, Module, Options, Result, StagedFile, lock};

/// Where dumps go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DumpTarget {
    /// Standard output. Snapshots, which are not text, go to the current folder.
    Stdout,
    /// A folder, which is created.
    Folder(PathBuf),
}

/// A form in which a module is dumped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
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

fn regex(pattern: &str) -> Result<Regex> {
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

/// One stage, as the HTML page shows it.
struct Stage {
    title: String,
    graph: Graph,
    text: String,
}

/// The dump of one compilation.
pub(crate) struct Dump {
    options: DumpOptions,
    name: String,
    entry: String,
    /// What the names of its files start with.
    prefix: String,
    pass_pattern: Option<Regex>,
    passes: Vec<&'static str>,
    stages: Vec<Stage>,
    /// The number of the last stage or text, which keeps files in the pipeline's order.
    position: usize,
    files: usize,
    log: Log,
}

impl Dump {
    pub(crate) fn new(module: &Module, options: &Options, key: &str, log: Log) -> Result<Self> {
        let mut dump = options.dump.clone();
        if dump.formats.is_empty() {
            dump.formats.insert(DumpFormat::Text);
        }
        Ok(Self {
            pass_pattern: dump.pass_pattern.as_deref().map(regex).transpose()?,
            options: dump,
            name: module.name().into(),
            entry: module.entry(options)?.name().into(),
            prefix: format!("{}-{}", file_name(module.name()), &key[..8]),
            passes: Vec::new(),
            stages: Vec::new(),
            position: 0,
            files: 0,
            log,
        })
    }

    fn folder(&self) -> Option<&Path> {
        if let Some(DumpTarget::Folder(folder)) = &self.options.to { Some(folder) } else { None }
    }

    pub(crate) fn after_pass(
        &mut self,
        pass: &'static str,
        ir: &runnel_core::Module,
    ) -> Result<()> {
        self.passes.push(pass);
        self.position += 1;
        match &self.pass_pattern {
            Some(pattern) if pattern.is_match(pass) => self.stage(&format!("after-{pass}"), ir),
            _ => Ok(()),
        }
    }

    pub(crate) fn before_pipeline(&mut self, ir: &runnel_core::Module) -> Result<()> {
        self.stage("before", ir)
    }

    pub(crate) fn after_pipeline(&mut self, ir: &runnel_core::Module) -> Result<()> {
        self.position += 1;
        self.stage("after", ir)
    }

    fn stage(&mut self, title: &str, ir: &runnel_core::Module) -> Result<()> {
        let graph = || Graph::new(ir, &self.entry);
        let mut files = Vec::new();
        for format in &self.options.formats {
            match format {
                DumpFormat::Text => files.push(("mlir", ir.to_string())),
                DumpFormat::Json => files.push(("json", json::render(ir, &self.name, title))),
                DumpFormat::Dot => files.push(("dot", dot::render(&graph(), &self.name))),
                DumpFormat::Html => {
                    let stage = Stage { title: title.into(), graph: graph(), text: ir.to_string() };
                    self.stages.push(stage);
                }
            }
        }
        files.into_iter().try_for_each(|(extension, text)| {
            self.write(&format!("{:03}.{title}.{extension}", self.position), &text)
        })
    }

    /// Whether the back end should hand over what it makes.
    pub(crate) fn wants_ir(&self) -> bool {
        self.options.ir
    }

    /// Writes one of the back end's texts, whose file name ends in `suffix`.
    pub(crate) fn backend_text(&mut self, suffix: &str, text: &str) -> Result<()> {
        self.position += 1;
        self.write(&format!("{:03}.{suffix}", self.position), text)
    }

    fn write(&mut self, suffix: &str, text: &str) -> Result<()> {
        let name = format!("{}.{suffix}", self.prefix);
        self.files += 1;
        let Some(folder) = self.folder() else {
            let written = writeln!(io::stdout(), "// ----- {name} -----\n{}", text.trim_end());
            return written.map_err(Error::at(Path::new("standard output")));
        };
        std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
        StagedFile::write(&folder.join(name), text.as_bytes())
    }

    /// Writes the page and says where everything is. A compilation that has failed, and so has not
    /// been through every pass, ends here too.
    pub(crate) fn finish(&mut self, complete: bool) -> Result<()> {
        if !self.stages.is_empty() {
            self.write("html", &html::render(&self.name, &self.stages))?;
            (self.log)(&match self.folder() {
                Some(folder) => {
                    format!("open {}", url(&folder.join(format!("{}.html", self.prefix)))?)
                }
                None => "to get the page as a file, dump to a folder".into(),
            });
        }
        if let Some(folder) = self.folder() {
            let files = folder.join(format!("{}.*", self.prefix));
            (self.log)(&format!("wrote {} ({} in all)", files.display(), self.files));
        }
        if let Some(pattern) = self.pass_pattern.as_ref().filter(|_| complete)
            && !self.passes.iter().any(|pass| pattern.is_match(pass))
        {
            let (pattern, passes) = (pattern.as_str(), &self.passes);
            (self.log)(&format!("warning: the pattern {pattern:?} matches no pass of {passes:?}"));
        }
        Ok(())
    }

    /// What writes the snapshots, if they are wanted.
    pub(crate) fn recorder(self, source: &Arc<Source>, options: &Options) -> Option<Recorder> {
        self.options.snapshots.then(|| Recorder {
            source: source.clone(),
            options: options.to_json(),
            folder: self.folder().unwrap_or(Path::new(".")).into(),
            prefix: self.prefix,
            log: self.log,
            next_run: Mutex::new(0),
        })
    }
}

/// A module may have any name, so only harmless characters of it reach a path.
fn file_name(name: &str) -> String {
    let harmless = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    format!("module_{}", harmless.take(80).collect::<String>())
}

fn url(path: &Path) -> Result<String> {
    let absolute = path.canonicalize().map_err(Error::at(path))?;
    let encoded = absolute.as_os_str().as_encoded_bytes().iter().map(|&byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    });
    Ok(format!("file://{}", encoded.collect::<String>()))
}
