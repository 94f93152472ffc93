//! Calls from compiled code to functions from outside.
#![allow(unsafe_code)]

use std::slice;
use std::sync::Arc;

use runnel_library::{CustomCalls, CustomRoutine, RegisteredCall, Signature};
use runnel_tensor::TensorType;

use crate::Error;
use crate::program::Site;

/// A function, with the signature that it has accepted.
pub(crate) struct OutsideCall {
    function: Arc<RegisteredCall>,
    pub(crate) operands: Vec<TensorType>,
    pub(crate) results: Vec<TensorType>,
    config: Vec<u8>,
    site: Site,
}

impl OutsideCall {
    pub(crate) fn new(
        calls: &CustomCalls,
        routine: &CustomRoutine,
        operands: &[TensorType],
        site: &Site,
    ) -> Result<Self, Error> {
        let located = |error| site.error(&error);
        Ok(Self {
            function: calls.resolve(routine, operands).map_err(located)?.clone(),
            results: routine.result_types(operands).map_err(located)?,
            operands: operands.into(),
            config: routine.config().into(),
            site: site.clone(),
        })
    }

    /// # Safety
    ///
    /// `addresses` are those of the inputs and then of the outputs. Only inputs overlap, and no
    /// other thread uses the outputs.
    pub(crate) unsafe fn run(&self, addresses: &[*mut u8]) -> Result<(), Error> {
        let (inputs, outputs) = addresses.split_at(self.operands.len());
        let (inputs, outputs) =
            (inputs.iter().zip(&self.operands), outputs.iter().zip(&self.results));
        // SAFETY: each buffer was checked to hold its type, and the caller promises the rest.
        let (inputs, mut outputs): (Vec<_>, Vec<_>) = unsafe {
            (
                inputs.map(|(&start, ty)| slice::from_raw_parts(start, ty.bytes())).collect(),
                outputs.map(|(&start, ty)| slice::from_raw_parts_mut(start, ty.bytes())).collect(),
            )
        };
        let signature = Signature::new(&self.operands, &self.results, &self.config);
        self.function.run(signature, &inputs, &mut outputs).map_err(|error| self.site.error(&error))
    }
}
