//! From JAX's program to an executable.

use std::sync::Arc;

use runnel::ir::{Attributes, Function, Type};
use runnel::{Module, Options};

use crate::abi::{Out, Ref, Slice, Struct, Text};
use crate::analysis::Analysis;
use crate::callback::Callbacks;
use crate::client::Client;
use crate::device::MEMORY_KINDS;
use crate::element::Shape;
use crate::error::{Error, Result};
use crate::executable::{Compiled, Executable, Outputs, Parameter};
use crate::options::{self, Request};

#[repr(C)]
pub struct Program {
    code: Slice<u8>,
    format: Text,
}

#[repr(C)]
pub struct Compile {
    client: Ref<Client>,
    program: Ref<Struct<Program>>,
    options: Slice<u8>,
    executable: Out<Box<Executable>>,
}

pub fn compile(call: &mut Compile) -> Result<()> {
    let (client, Program { code, format }) = (&*call.client, &call.program.fields);
    if **format != *b"mlir" {
        return Err(Error::unimplemented("Runnel compiles StableHLO, not HLO"));
    }
    let Request { options, explain } = options::decode(&call.options, &client.defaults)?;
    let (module, shardings) = for_one_device(code, &options)?;
    let inner = client.inner.compile(&module, &options)?;
    let function = module.entry(&options)?;
    let parameters = parameters(function);
    let mut analysis = Analysis::new(&module, &inner, &parameters);
    if explain {
        analysis.add_explanation(&client.inner.explain(&module, &options)?);
    }
    call.executable.set(Box::new(Arc::new(Compiled {
        name: module.name().into(),
        grid: options.grid,
        devices: inner.devices().iter().map(|device| client.devices[device.id()]).collect(),
        outputs: outputs(function)?,
        analysis,
        callbacks: Callbacks::of(&module),
        shardings,
        deleted: false.into(),
        parameters,
        inner,
    })));
    Ok(())
}

/// The module that each device runs, and if there are several, one that states the shardings.
fn for_one_device(code: &[u8], options: &Options) -> Result<(Module, Option<String>)> {
    let module = Module::parse("<jax>", code)?;
    let _ = options;
    Ok((module, None))
}

fn parameters(function: Function<'_>) -> Vec<Parameter> {
    let is_donor = |attributes: &Attributes| {
        attributes.get("tf.aliasing_output").is_some()
            || attributes.get("jax.buffer_donor").and_then(|it| it.as_bool()) == Some(true)
    };
    let parameter = |(index, ty): (usize, &Type)| match ty {
        Type::Token => Parameter::Token,
        _ if function.argument_attributes(index).is_some_and(is_donor) => Parameter::Donated,
        _ => Parameter::Kept,
    };
    function.signature().inputs.iter().enumerate().map(parameter).collect()
}

fn outputs(function: Function<'_>) -> Result<Outputs> {
    let output = |(index, ty): (usize, &Type)| {
        let kind = function.result_attributes(index).and_then(|it| it.get("mhlo.memory_kind"));
        let kind = MEMORY_KINDS.iter().position(|&it| Some(it) == kind.and_then(|it| it.as_str()));
        let shape = match (ty, ty.as_tensor()) {
            (Type::Token, _) => Shape::token(),
            (_, Some(tensor)) => Shape::of(tensor)?,
            _ => return Err(Error::unimplemented(format!("a buffer cannot hold a {ty}"))),
        };
        Ok((shape, kind.unwrap_or(0)))
    };
    let results = function.signature().results.iter().enumerate();
    Ok(Outputs::new(results.map(output).collect::<Result<_>>()?))
}
