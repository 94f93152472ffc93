//! Starting a run.

use runnel::{Execution, RunOptions};
use runnel_exec::lock;

use crate::abi::{Array, Ref, Slice, Struct, Unused};
use crate::buffer::Buffer;
use crate::callback;
use crate::device::Device;
use crate::element::Shape;
use crate::error::{Error, Result};
use crate::event::{self, Event};
use crate::executable::{Compiled, Executable, Parameter};

/// How far Python may get ahead of a device. Each queued run holds its inputs.
const MOST_QUEUED: usize = 32;

/// The start of PJRT's options for a run.
#[repr(C)]
pub struct Options {
    _transfers: [Unused; 4],
    _launch: Unused<i32>,
    not_donated: Slice<i64>,
}

#[repr(C)]
pub struct Execute {
    executable: Ref<Executable>,
    options: Ref<Struct<Options>>,
    arguments: Array<Array<Ref<Buffer>>>,
    device_count: usize,
    argument_count: usize,
    outputs: Array<Array<Box<Buffer>>>,
    events: Array<Box<Event>>,
    device: Option<Ref<Device>>,
}

pub fn execute(call: &mut Execute) -> Result<()> {
    let compiled: &Compiled = &call.executable;
    let (expected, given) = (compiled.parameters.len(), call.argument_count);
    if given != expected {
        return Err(runnel::RuntimeError::ArgumentCount { expected, given }.into());
    }
    if call.device.is_some_and(|device| device.inner != compiled.devices[0].inner) {
        return Err(Error::invalid("the executable was compiled for another device"));
    }
    let mut options = RunOptions::default();
    let tensors = (0..).zip(&compiled.parameters).filter(|(_, it)| **it != Parameter::Token);
    for (position, (index, parameter)) in tensors.enumerate() {
        if *parameter == Parameter::Donated && !call.options.fields.not_donated.contains(&index) {
            options.donate.push(position);
        }
    }
    let lists = call.arguments.items(call.device_count).iter();
    let arguments: Vec<_> = lists.map(|list| tensors_of(compiled, list.items(given))).collect();

    let executions = start(compiled, &arguments, &options)?;
    let mut events = Vec::with_capacity(executions.len());
    let places = compiled.devices.iter().zip(call.outputs.items(call.device_count));
    for (Execution { results, done, .. }, (device, outputs)) in executions.into_iter().zip(places) {
        let done = event::arrival(&done);
        if let Some(callbacks) = compiled.callbacks.clone() {
            callbacks.keep_until(&done);
        }
        let mut results = results.into_iter();
        let output = |(shape, kind): &(Shape, usize)| {
            let memory = device.memories()[*kind];
            match (!shape.is_token()).then(|| results.next()).flatten() {
                Some(result) => Ok(Buffer::new(result, memory, shape.clone())),
                None => Buffer::token(memory, Some(done.clone())),
            }
        };
        outputs.write(compiled.outputs.each.iter().map(output).collect::<Result<Vec<_>>>()?);
        events.push(done);
    }
    compiled.devices.iter().zip(&events).for_each(|(device, done)| keep_pace(device, done));
    if !call.events.is_null() {
        call.events.write(events.into_iter().map(Box::new));
    }
    Ok(())
}

/// The arguments that are not tokens. A device's queue keeps the order that those ask for.
fn tensors_of(compiled: &Compiled, arguments: &[Ref<Buffer>]) -> Vec<runnel::Buffer> {
    let tensors = arguments.iter().zip(&compiled.parameters);
    let tensors = tensors.filter(|(_, parameter)| **parameter != Parameter::Token);
    tensors.map(|(buffer, _)| buffer.inner.clone()).collect()
}

/// Queues the run, or does it on this thread: if it takes less time than waking another, or if a
/// callback asks for it, since the queue then waits for that callback.
fn start(
    compiled: &Compiled,
    arguments: &[Vec<runnel::Buffer>],
    options: &RunOptions,
) -> Result<Vec<Execution>> {
    if let [only] = arguments
        && (callback::is_running()
            || compiled.analysis.is_brief && only.iter().all(runnel::Buffer::is_ready))
    {
        return Ok(vec![compiled.inner.run_with(only, options)?]);
    }
    Ok(compiled.inner.launch_grid(arguments, options)?)
}

fn keep_pace(device: &Device, done: &Event) {
    if done.is_ready() || callback::is_running() {
        return;
    }
    let mut queued = lock(&device.queued);
    queued.push_back(done.clone());
    if queued.len() > MOST_QUEUED
        && let Some(oldest) = queued.pop_front()
    {
        drop(queued);
        _ = oldest.wait();
    }
}
