//! Tests of whole runs, on kernels written in Rust so that no compiler is needed.

mod faults;
mod grid;
mod kernels;
mod steps;
mod transfers;

use std::sync::Arc;

use runnel_tensor::{ElementType, Tensor, TensorType};

use crate::{
    Allocator, Buffer, Code, Error, Executable, Placement, PoolingAllocator, Run, RunOptions,
    Runtime,
};

fn vector(length: usize) -> TensorType {
    TensorType::new(ElementType::I64, [length])
}

fn tensor(values: &[i64]) -> Tensor {
    Tensor::from_bytes(vector(values.len()), bytemuck::cast_slice(values)).unwrap()
}

fn values(buffer: &Buffer) -> Result<Vec<i64>, Error> {
    Ok(bytemuck::cast_slice(buffer.to_tensor()?.bytes()).to_vec())
}

fn pooling() -> Arc<dyn Allocator> {
    Arc::new(PoolingAllocator::new(usize::MAX))
}

fn donating(donate: &[usize]) -> RunOptions {
    RunOptions { donate: donate.to_vec(), ..RunOptions::default() }
}

fn load(runtime: &Runtime, code: impl Code + 'static, threads: usize) -> Executable {
    let placement = Placement { threads: Some(threads), ..Placement::default() };
    runtime.load(Arc::new(code), &placement).unwrap()
}

/// Code from vectors to vectors, all of one length, given as a closure.
struct Closure<F> {
    parameters: Vec<TensorType>,
    results: Vec<TensorType>,
    body: F,
}

fn closure<F>(parameters: usize, results: usize, length: usize, body: F) -> Closure<F>
where
    F: Fn(&mut Run<'_>) -> Result<(), Error>,
{
    let types = |count| vec![vector(length); count];
    Closure { parameters: types(parameters), results: types(results), body }
}

impl<F: Fn(&mut Run<'_>) -> Result<(), Error> + Send + Sync> Code for Closure<F> {
    fn parameters(&self) -> &[TensorType] {
        &self.parameters
    }

    fn results(&self) -> &[TensorType] {
        &self.results
    }

    fn run(&self, run: &mut Run<'_>) -> Result<(), Error> {
        (self.body)(run)
    }
}
