//! Compiles the kernels' functions to object files, on several threads if there is enough to do.

use std::fmt::Write;

use rustc_hash::FxHashSet;

use crate::emit::{Function, PARAMETERS};
use crate::llvm::Unit;
use crate::toolchain::Toolchain;
use crate::{CodegenError, Options};

/// Less MLIR text than this is not worth a thread, and needs little of the caller's stack.
const LEAST_TEXT_FOR_A_THREAD: usize = 40_000;

/// An object ends after this much text, which bounds the memory that MLIR and LLVM take.
const MOST_TEXT_FOR_AN_OBJECT: usize = 250_000;

/// Enough stack for LLVM on the longest kernels.
const STACK_BYTES: usize = 64 << 20;

/// The attributes of a copy of a function that exists only to be inlined.
const INLINED: &str =
    " attributes {llvm.linkage = #llvm.linkage<internal>, passthrough = [\"alwaysinline\"]}";

/// Each stage as text, with the end of a file name for it.
type Stages = Vec<(&'static str, String)>;

/// An object file, and the numbers of the functions in it.
pub struct Object {
    pub bytes: Vec<u8>,
    pub functions: Vec<usize>,
    /// Empty unless they were asked for.
    pub stages: Stages,
}

/// The symbol of function number `number`.
pub fn symbol(number: usize) -> String {
    format!("kernel{number}")
}

/// The name by which another function calls function number `number`.
pub fn inlined_symbol(number: usize) -> String {
    format!("inlined{number}")
}

/// Objects that hold the functions numbered in `called`. How they are shared out has no effect on
/// their code.
pub fn compile(
    functions: &[Function],
    mut called: Vec<usize>,
    options: &Options,
    keep_stages: bool,
) -> Result<Vec<Object>, CodegenError> {
    let length = |number: usize| functions[number].length(functions);
    let total: usize = called.iter().map(|&number| length(number)).sum();
    let threads = if keep_stages { 1 } else { options.threads.max(1) };
    let count = total.div_ceil(LEAST_TEXT_FOR_A_THREAD).min(threads).min(called.len());
    let mut shares = vec![(0, Vec::new()); count];
    if count > 1 {
        called.sort_by_key(|&number| std::cmp::Reverse(length(number)));
    }
    for number in called {
        if let Some(lightest) = shares.iter_mut().min_by_key(|share| share.0) {
            lightest.0 += length(number);
            lightest.1.push(number);
        }
    }
    let build = |share: Vec<usize>| -> Result<Vec<Object>, CodegenError> {
        let mut text = 0;
        let has_room = |&last: &usize, _: &usize| {
            text += length(last);
            let is_full = text >= MOST_TEXT_FOR_AN_OBJECT && !keep_stages;
            text = if is_full { 0 } else { text };
            !is_full
        };
        let batches = share.chunk_by(has_room);
        batches.map(|batch| object(functions, batch.to_vec(), options, keep_stages)).collect()
    };
    let shares = shares.into_iter().map(|share| share.1);
    if total < LEAST_TEXT_FOR_A_THREAD {
        return build(shares.flatten().collect());
    }
    std::thread::scope(|scope| {
        let spawn = |share| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, move || build(share)).map_err(CodegenError::Thread)
        };
        let mut objects = Vec::new();
        for thread in shares.map(spawn).collect::<Vec<_>>() {
            objects.extend(thread?.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?);
        }
        Ok(objects)
    })
}

fn object(
    all: &[Function],
    functions: Vec<usize>,
    options: &Options,
    keep_stages: bool,
) -> Result<Object, CodegenError> {
    let mut text = String::new();
    let (mut defined, mut outlined) = (FxHashSet::default(), FxHashSet::default());
    let mut pending: Vec<(usize, bool)> =
        functions.iter().rev().map(|&number| (number, false)).collect();
    while let Some((number, is_inlined)) = pending.pop() {
        if defined.insert((number, is_inlined)) {
            let (name, attributes) = match is_inlined {
                true => (inlined_symbol(number), INLINED),
                false => (symbol(number), ""),
            };
            let _ = write!(
                text,
                "func.func @{name}{PARAMETERS}{attributes} {{\n{}return\n}}\n",
                all[number].text()
            );
            text.extend(
                all[number].outlined.iter().filter(|&it| outlined.insert(it)).map(|it| &**it),
            );
            pending.extend(all[number].callees.iter().map(|&callee| (callee, true)));
        }
    }
    let (bytes, stages) = Toolchain::with(&options.processor, text.len(), |toolchain| {
        generate(toolchain, text, keep_stages)
    })?;
    Ok(Object { bytes, functions, stages })
}

/// The object file for a module's text, and the stages on the way if they are to be kept.
fn generate(
    Toolchain { session, machine, .. }: &Toolchain,
    text: String,
    keep_stages: bool,
) -> Result<(Vec<u8>, Stages), CodegenError> {
    let mut unit = session.lower(&text, |module| Unit::translate(module, machine))?;
    let unoptimized = keep_stages.then(|| unit.text());
    unit.optimize()?;
    let stages = match unoptimized {
        Some(unoptimized) => vec![
            ("linalg.mlir", text),
            ("unoptimised.ll", unoptimized),
            ("optimised.ll", unit.text()),
            ("s", unit.assembly()?),
        ],
        None => Vec::new(),
    };
    Ok((unit.object()?, stages))
}
