//! Buffers, and the views of them that NumPy gets.

use std::sync::Mutex;

use runnel::Future;
use runnel_exec::lock;

use crate::abi::{Array, Get, Ref, Slice};
use crate::device::{Device, Memory};
use crate::element::Shape;
use crate::error::{Error, Result};
use crate::event::{self, Event};

pub struct Buffer {
    pub inner: runnel::Buffer,
    pub memory: Ref<Memory>,
    pub shape: Shape,
    /// For a token, the end of the run that gave it.
    pub after: Option<Event>,
    /// One for each view, which keeps the content as it is even if the buffer is donated.
    views: Mutex<Vec<Future<runnel::Memory>>>,
}

impl Buffer {
    pub fn new(inner: runnel::Buffer, memory: Ref<Memory>, shape: Shape) -> Box<Self> {
        Box::new(Self { inner, memory, shape, after: None, views: Mutex::default() })
    }

    pub fn token(memory: Ref<Memory>, after: Option<Event>) -> Result<Box<Self>> {
        let shape = Shape::token();
        let empty = runnel::tensor::Tensor::zeros(shape.tensor_type()?);
        let mut token = Self::new(memory.device().inner.put(empty), memory, shape);
        token.after = after;
        Ok(token)
    }
}

pub fn element_type(call: &mut Get<Buffer, u32>) -> Result<()> {
    call.answer(|buffer| buffer.shape.element)
}

pub fn dimensions(call: &mut Get<Buffer, Slice<i64>>) -> Result<()> {
    call.answer(|buffer| Slice::of(&buffer.shape.dimensions))
}

pub fn dynamic_dimensions(call: &mut Get<Buffer, Slice<usize>>) -> Result<()> {
    call.answer(|_| Slice::of(&[]))
}

pub fn bytes(call: &mut Get<Buffer, usize>) -> Result<()> {
    call.answer(|buffer| buffer.inner.ty().bytes())
}

pub fn device(call: &mut Get<Buffer, Ref<Device>>) -> Result<()> {
    call.answer(|buffer| buffer.memory.device())
}

pub fn memory(call: &mut Get<Buffer, Ref<Memory>>) -> Result<()> {
    call.answer(|buffer| buffer.memory)
}

pub fn delete(buffer: &mut Ref<Buffer>) -> Result<()> {
    buffer.inner.delete();
    Ok(())
}

pub fn is_deleted(call: &mut Get<Buffer, bool>) -> Result<()> {
    call.answer(|buffer| buffer.inner.is_deleted())
}

pub fn is_on_cpu(call: &mut Get<Buffer, bool>) -> Result<()> {
    call.answer(|_| true)
}

/// JAX aborts if this entry fails, so a deleted buffer gives an event that has failed.
pub fn ready_event(call: &mut Get<Buffer, Box<Event>>) -> Result<()> {
    call.answer(|buffer| {
        Box::new(buffer.after.clone().unwrap_or_else(|| match buffer.inner.contents() {
            Ok(contents) => event::arrival(&contents),
            Err(error) => Event::ready(()).then(|_| Err(error)),
        }))
    })
}

/// Memory is allocated when a run starts, so there is no address before the content has arrived.
pub fn address(call: &mut Get<Buffer, Array<u8>>) -> Result<()> {
    call.try_answer(|buffer| Ok(Array::of(buffer.inner.contents()?.wait()?.bytes())))
}

/// JAX pairs this with `address`, and does not undo it if that fails, so failures show here.
pub fn add_view(buffer: &mut Ref<Buffer>) -> Result<()> {
    let contents = buffer.inner.contents()?;
    contents.wait()?;
    lock(&buffer.views).push(contents);
    Ok(())
}

pub fn remove_view(buffer: &mut Ref<Buffer>) -> Result<()> {
    lock(&buffer.views).pop().map(drop).ok_or_else(|| Error::invalid("the buffer has no view"))
}
