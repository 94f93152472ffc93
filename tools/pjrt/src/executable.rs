//! Compiled programs, and what JAX asks about them. PJRT's loaded and unloaded executables are both
//! handles to one [`Compiled`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use runnel::Grid;

use crate::abi::{Array, Get, Out, Ref, Slice, Struct, Text, text};
use crate::analysis::Analysis;
use crate::callback::Callbacks;
use crate::device::{Device, MEMORY_KINDS};
use crate::element::Shape;
use crate::error::{Error, Result};
use crate::options;

pub struct Compiled {
    pub inner: runnel::Executable,
    pub name: String,
    pub grid: Grid,
    /// The device of each process.
    pub devices: Vec<Ref<Device>>,
    pub parameters: Vec<Parameter>,
    pub outputs: Outputs,
    pub analysis: Analysis,
    pub callbacks: Option<Arc<Callbacks>>,
    /// On several devices, a module that states the shardings.
    pub shardings: Option<String>,
    pub deleted: AtomicBool,
}

pub type Executable = Arc<Compiled>;

#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Kept,
    Donated,
    /// The runtime does not see it.
    Token,
}

/// The results, tokens included.
pub struct Outputs {
    /// Each one's shape, and its kind of memory as an index into [`MEMORY_KINDS`].
    pub each: Vec<(Shape, usize)>,
    // The same, in the columns that PJRT wants.
    elements: Vec<u32>,
    dimensions: Vec<i64>,
    ranks: Vec<usize>,
    kinds: Vec<Array<u8>>,
    kind_lengths: Vec<usize>,
}

impl Outputs {
    pub fn new(each: Vec<(Shape, usize)>) -> Self {
        let shapes = each.iter().map(|(shape, _)| shape);
        let kinds = each.iter().map(|&(_, kind)| MEMORY_KINDS[kind].as_bytes());
        Self {
            elements: shapes.clone().map(|shape| shape.element).collect(),
            dimensions: shapes.clone().flat_map(|shape| shape.dimensions.clone()).collect(),
            ranks: shapes.map(|shape| shape.dimensions.len()).collect(),
            kinds: kinds.clone().map(Array::of).collect(),
            kind_lengths: kinds.map(<[u8]>::len).collect(),
            each,
        }
    }
}

/// Several arrays, as their number, their items and the length of each.
#[repr(C)]
pub struct Ragged<T>(usize, Array<T>, Array<usize>);

pub fn share(call: &mut Get<Executable, Box<Executable>>) -> Result<()> {
    call.answer(|executable| Box::new(executable.clone()))
}

pub fn name(call: &mut Get<Executable, Text>) -> Result<()> {
    call.answer(|executable| text(&executable.name))
}

pub fn replicas(call: &mut Get<Executable, usize>) -> Result<()> {
    call.answer(|executable| executable.grid.replicas)
}

pub fn partitions(call: &mut Get<Executable, usize>) -> Result<()> {
    call.answer(|executable| executable.grid.partitions)
}

pub fn devices(call: &mut Get<Executable, Slice<Ref<Device>>>) -> Result<()> {
    call.answer(|executable| Slice::of(&executable.devices))
}

pub fn output_count(call: &mut Get<Executable, usize>) -> Result<()> {
    call.answer(|executable| executable.outputs.each.len())
}

pub fn output_elements(call: &mut Get<Executable, Slice<u32>>) -> Result<()> {
    call.answer(|executable| Slice::of(&executable.outputs.elements))
}

pub fn output_dimensions(call: &mut Get<Executable, Ragged<i64>>) -> Result<()> {
    call.answer(|executable| {
        let Outputs { dimensions, ranks, .. } = &executable.outputs;
        Ragged(ranks.len(), Array::of(dimensions), Array::of(ranks))
    })
}

pub fn output_memory_kinds(call: &mut Get<Executable, Ragged<Array<u8>>>) -> Result<()> {
    call.answer(|executable| {
        let Outputs { kinds, kind_lengths, .. } = &executable.outputs;
        Ragged(kinds.len(), Array::of(kinds), Array::of(kind_lengths))
    })
}

pub fn delete(executable: &mut Ref<Executable>) -> Result<()> {
    executable.deleted.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn is_deleted(call: &mut Get<Executable, bool>) -> Result<()> {
    call.answer(|executable| executable.deleted.load(Ordering::Relaxed))
}

/// Bytes, their owner, and the function that frees it.
#[repr(C)]
#[expect(clippy::box_collection, reason = "the owner must be one pointer wide")]
pub struct Serialised(Slice<u8>, Box<Vec<u8>>, extern "C" fn(Box<Vec<u8>>));

pub fn assignment(call: &mut Get<Executable, Serialised>) -> Result<()> {
    extern "C" fn free<T>(_: Box<T>) {}
    call.answer(|executable| {
        let bytes = options::encode_assignment(executable.grid, executable.inner.devices());
        Serialised(Slice::of(&bytes), Box::new(bytes), free)
    })
}

#[repr(C)]
pub struct ProgramOut {
    code: Array<u8>,
    length: Out<usize>,
    format: Out<Text>,
}

#[repr(C)]
pub struct OptimisedProgram {
    executable: Ref<Executable>,
    program: &'static mut Struct<ProgramOut>,
}

/// JAX reads the shardings from this. It converts whatever it gets to HLO, several times for each
/// compilation, so a program for one device gives nothing.
pub fn optimised_program(call: &mut OptimisedProgram) -> Result<()> {
    let none = || Error::unimplemented("Runnel makes no HLO: see runnel_jax.explain");
    let module = call.executable.shardings.as_ref().ok_or_else(none)?;
    let program = &mut call.program.fields;
    program.format.set(text("mlir"));
    program.length.set(module.len());
    if !program.code.is_null() {
        program.code.copy_from(module.as_bytes());
    }
    Ok(())
}
