//! A run's inputs: `.npy` files, or random numbers.

use std::fs::File;
use std::path::PathBuf;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel::ir::{Diagnostic, Type};
use runnel::tensor::{ElementKind, ElementType, Scalar, TensorType, npy};
use runnel::{Buffer, Device, Error, Executable, Module, Options, Result};

use crate::program::unreadable;

/// A file whose header has been read, and found to suit its parameter.
pub struct Input {
    path: PathBuf,
    file: File,
    header: npy::Header,
}

/// Checks the files against the entry function before anything is compiled or allocated, and gives
/// their types to `options` if the function's shapes are dynamic.
///
/// There is one file for each parameter, or one for each parameter of each process in turn. If the
/// rest are `random`, there may be fewer.
pub fn open(
    paths: &[PathBuf],
    module: &Module,
    options: &mut Options,
    random: bool,
) -> Result<Vec<Input>> {
    let function = module.entry(options)?;
    let fault = |message: String| Error::from(Diagnostic::new(&function.op().location, message));
    let (name, parameters) = (function.name(), module.parameters(options)?);
    let (expected, given, processes) = (parameters.len(), paths.len(), options.grid.processes());
    let complete = given == expected || given == expected.saturating_mul(processes);
    if !(complete || random && given < expected) {
        let types: Vec<_> = parameters.iter().map(Type::to_string).collect();
        let hint = if given < expected { "; add --input X.npy, or --random-inputs" } else { "" };
        let counted = format!("{expected} input{}", if expected == 1 { "" } else { "s" });
        let types = types.join(", ");
        return Err(fault(format!(
            "@{name} takes {counted} ({types}), but was given {given}{hint}"
        )));
    }
    let mut inputs = Vec::new();
    for (path, (index, parameter)) in paths.iter().zip(parameters.iter().enumerate().cycle()) {
        let mut file = File::open(path).map_err(Error::at(path))?;
        let header = npy::Header::read(&mut file, parameter.element()).map_err(unreadable(path))?;
        if !parameter.is_compatible_with(&header.ty().clone().into()) {
            let (path, ty) = (path.display(), header.ty());
            return Err(fault(format!(
                "input {index} of @{name} is a {parameter}, but {path} holds a {ty}"
            )));
        }
        inputs.push(Input { path: path.clone(), file, header });
    }
    let dynamic = |parameter: &Type| parameter.as_tensor().is_none();
    if parameters[given.min(expected)..].iter().any(dynamic) {
        if options.input_types.is_none() {
            return Err(fault(format!(
                "@{name} has dynamic shapes, so its inputs cannot be random"
            )));
        }
    } else if parameters.iter().any(dynamic) {
        let read = inputs.iter().take(expected).map(|input| input.header.ty());
        let rest = parameters.iter().skip(given).filter_map(Type::as_tensor);
        options.input_types = Some(read.chain(rest).cloned().collect());
    }
    Ok(inputs)
}

/// The arguments of each process. Inputs that were given once go to every process.
pub fn load(inputs: Vec<Input>, executable: &Executable, seed: u64) -> Result<Vec<Vec<Buffer>>> {
    let (mut inputs, mut random) = (inputs.into_iter(), ChaCha8Rng::seed_from_u64(seed));
    let mut processes: Vec<Vec<Buffer>> = Vec::new();
    for device in executable.devices() {
        let arguments = executable.parameters().iter().enumerate().map(|(index, ty)| {
            match (inputs.next(), processes.first()) {
                (Some(input), _) => input.read(device),
                (None, Some(first)) => Ok(first[index].copy_to(device)?),
                (None, None) => draw(device, ty, &mut random),
            }
        });
        processes.push(arguments.collect::<Result<_>>()?);
    }
    processes.iter().flatten().try_for_each(Buffer::wait)?;
    Ok(processes)
}

impl Input {
    fn read(mut self, device: &Device) -> Result<Buffer> {
        device.fill(self.header.ty().clone(), |data| {
            self.header.read_data(&mut self.file, data).map_err(unreadable(&self.path))
        })
    }
}

fn draw(device: &Device, ty: &TensorType, random: &mut ChaCha8Rng) -> Result<Buffer> {
    let part = ty.element.real();
    device.fill(ty.clone(), |data| {
        for bytes in data.chunks_exact_mut(part.bytes()) {
            bytes.copy_from_slice(&number(part, random).bits().to_le_bytes()[..part.bytes()]);
        }
        Ok(())
    })
}

/// A standard normal float, a small integer or a fair coin.
fn number(element: ElementType, random: &mut ChaCha8Rng) -> Scalar {
    match element.kind() {
        ElementKind::Bool => Scalar::from_bool(random.random()),
        ElementKind::Signed | ElementKind::Unsigned => {
            Scalar::from_int(element, random.random_range(0..10))
        }
        ElementKind::Float | ElementKind::Complex => {
            let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
            Scalar::from_f64(
                element,
                radius * (std::f64::consts::TAU * random.random::<f64>()).cos(),
            )
        }
    }
}
