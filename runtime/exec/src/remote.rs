//! Memory that belongs to a back end from outside, and that the host cannot read.

use std::any::Any;
use std::sync::Arc;

use runnel_tensor::TensorType;

use crate::Error;

/// A back end's own handle on a tensor in its memory. Clones share the handle, which is dropped
/// with the last of them. The tensor never changes.
#[derive(Clone)]
pub struct DeviceBuffer(Arc<dyn Any + Send + Sync>);

impl DeviceBuffer {
    /// Wraps a handle.
    pub fn new(handle: impl Any + Send + Sync) -> Self {
        Self(Arc::new(handle))
    }

    /// The handle, if it is a `T`.
    pub fn handle<T: Any>(&self) -> Result<&T, Error> {
        self.0.downcast_ref().ok_or_else(|| Error::Failed("a buffer is of another device".into()))
    }
}

/// The memory of such a back end's device.
pub trait RemoteMemory: Send + Sync {
    /// The device's name.
    fn name(&self) -> &str;

    /// Whether it can hold a tensor of this type. The host keeps any other on its behalf.
    fn holds(&self, ty: &TensorType) -> bool;

    /// Copies a dense, row-major tensor in.
    fn upload(&self, ty: &TensorType, bytes: &[u8]) -> Result<DeviceBuffer, Error>;

    /// Copies one out.
    fn download(&self, buffer: &DeviceBuffer, bytes: &mut [u8]) -> Result<(), Error>;
}
