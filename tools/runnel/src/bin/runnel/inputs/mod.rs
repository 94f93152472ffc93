//! A run's inputs: which value goes to which parameter, and whether it suits it.

mod cast;
mod given;
mod literal;
mod parameters;
mod random;
mod stored;

use std::ffi::OsString;

use clap::{Args, ValueHint};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use runnel::ir::{Diagnostic, Type};
use runnel::tensor::{Tensor, TensorType};
use runnel::{Buffer, Device, Error, Executable, Module, Options, Result};

use self::given::{Given, Source};
use self::parameters::Parameters;
use self::stored::Stored;
use crate::program::unreadable;

/// The flags that give inputs.
#[derive(Args)]
pub struct Inputs {
    /// An .npy or .npz file, or a value such as 2.5 or [[1,2],[3,4]]; repeat it in argument order,
    /// or write NAME=INPUT
    #[arg(long, value_name = "INPUT", allow_hyphen_values = true, value_hint = ValueHint::FilePath)]
    input: Vec<OsString>,
    /// Convert each file to its argument's element type, such as float64 to f32
    #[arg(long)]
    cast_inputs: bool,
}

/// An input that has been found to suit its parameter.
pub struct Input {
    label: String,
    /// The type that the program gets.
    ty: TensorType,
    data: Data,
}

enum Data {
    Typed(Tensor),
    /// A file, with the type in its header.
    Stored(Stored, TensorType),
}

impl Inputs {
    /// Fixes any dynamic shapes by the inputs, for a command that does not run the program.
    pub fn sample(&self, module: &Module, options: &mut Options) -> Result<()> {
        if self.input.is_empty() { Ok(()) } else { self.open(module, options, false).map(drop) }
    }

    /// Checks the inputs against the entry function before anything is compiled or allocated, and
    /// gives their types to `options` if the function's shapes are dynamic.
    ///
    /// There is one for each parameter, or one for each parameter of each process in turn. If the
    /// rest are `random`, there may be fewer.
    pub fn open(
        &self,
        module: &Module,
        options: &mut Options,
        random: bool,
    ) -> Result<Vec<Option<Input>>> {
        let function = module.entry(options)?;
        let fault = |message| Error::from(Diagnostic::new(&function.op().location, message));
        let parameters = Parameters::of(module, function);
        let mut given = Vec::new();
        for word in &self.input {
            given.extend(given::parse(word, &parameters)?);
        }
        let places = parameters.assign(given, options.grid.processes(), random).map_err(fault)?;
        let mut inputs = Vec::new();
        for (given, index) in places.into_iter().zip((0..parameters.len()).cycle()) {
            let mismatch = |what| fault(format!("{}, but {what}", parameters.describe(index)));
            let checked = given.map(|given| self.check(given, parameters.ty(index), mismatch));
            inputs.push(checked.transpose()?);
        }
        let declared = || (0..parameters.len()).map(|index| parameters.ty(index).as_tensor());
        if declared().any(|ty| ty.is_none()) {
            let known = inputs.iter().zip(declared());
            let known = known.map(|(input, ty)| input.as_ref().map(|it| &it.ty).or(ty).cloned());
            let types = known.collect::<Option<_>>().or(options.input_types.take());
            let name = function.name();
            options.input_types = Some(types.ok_or_else(|| {
                fault(format!("@{name} has dynamic shapes, so its inputs cannot be random"))
            })?);
        }
        Ok(inputs)
    }

    fn check(
        &self,
        Given { label, source, .. }: Given,
        parameter: &Type,
        mismatch: impl Fn(String) -> Error,
    ) -> Result<Input> {
        let element = parameter.element().ok_or_else(|| mismatch("an input is a tensor".into()))?;
        let (held, data) = match source {
            Source::Typed(literal) => {
                let tensor = literal.to_tensor(element, parameter.as_tensor());
                let tensor = tensor.map_err(|why| mismatch(format!("in {label}, {why}")))?;
                (tensor.ty().clone(), Data::Typed(tensor))
            }
            Source::Stored(stored) => {
                let held = stored.ty(element).map_err(unreadable(&label))?;
                (held.clone(), Data::Stored(stored, held))
            }
        };
        let ty = TensorType::new(element, held.shape.clone());
        if !parameter.is_compatible_with(&ty.clone().into()) {
            return Err(mismatch(format!("{label} holds a {held}")));
        }
        if held.element != element && !self.cast_inputs {
            let (from, to) = (cast::numpy_name(held.element), cast::numpy_name(element));
            let hint = format!("add --cast-inputs to convert it from {from} to {to}");
            return Err(mismatch(format!("{label} holds a {held}; {hint}")));
        }
        Ok(Input { label, ty, data })
    }
}

/// The arguments of each process. Inputs that were given once go to every process.
pub fn load(
    inputs: Vec<Option<Input>>,
    executable: &Executable,
    seed: u64,
) -> Result<Vec<Vec<Buffer>>> {
    let (mut inputs, mut numbers) = (inputs.into_iter(), ChaCha8Rng::seed_from_u64(seed));
    let mut processes: Vec<Vec<Buffer>> = Vec::new();
    for device in executable.devices() {
        let arguments = executable.parameters().iter().enumerate().map(|(index, ty)| {
            match (inputs.next().flatten(), processes.first()) {
                (Some(input), _) => input.read(device),
                (None, Some(first)) => Ok(first[index].copy_to(device)?),
                (None, None) => random::draw(device, ty, &mut numbers),
            }
        });
        processes.push(arguments.collect::<Result<_>>()?);
    }
    processes.iter().flatten().try_for_each(Buffer::wait)?;
    Ok(processes)
}

impl Input {
    fn read(self, device: &Device) -> Result<Buffer> {
        let (stored, held) = match self.data {
            Data::Typed(tensor) => return Ok(device.put(tensor)),
            Data::Stored(stored, held) => (stored, held),
        };
        let read = |data: &mut [u8]| stored.read(&held, data).map_err(unreadable(&self.label));
        let buffer = device.fill(held.clone(), read)?;
        if held == self.ty {
            return Ok(buffer);
        }
        let contents = buffer.contents()?;
        device.fill(self.ty.clone(), |data| {
            let converted = cast::array(&held, contents.wait()?.bytes(), self.ty.element, data);
            converted.map_err(unreadable(&self.label))
        })
    }
}
