//! Devices, and transfers to them.

use std::fmt;
use std::sync::{Arc, Mutex};

use runnel_tensor::{Tensor, TensorType};

use crate::pool::Pool;
use crate::stream::{Role, StreamPool};
use crate::{Allocator, Buffer, Error, Future, Layout, Memory};

/// What the devices of one runtime share.
pub(crate) struct Host {
    pub(crate) allocator: Arc<dyn Allocator>,
    pub(crate) pool: Pool,
    /// Held while a launch is queued on several devices. If two such launches were queued in
    /// different orders, their collectives would wait for each other.
    pub(crate) grid_order: Mutex<()>,
}

struct State {
    id: usize,
    host: Arc<Host>,
    streams: StreamPool,
}

/// A CPU device, with a compute stream and one stream for each direction of transfer.
#[derive(Clone)]
pub struct Device(Arc<State>);

impl Device {
    pub(crate) fn new(id: usize, host: Arc<Host>) -> Self {
        Self(Arc::new(State { id, host, streams: StreamPool::default() }))
    }

    /// Its position among its runtime's devices.
    pub fn id(&self) -> usize {
        self.0.id
    }

    pub(crate) fn host(&self) -> &Host {
        &self.0.host
    }

    pub(crate) fn streams(&self) -> &StreamPool {
        &self.0.streams
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<Memory, Error> {
        Memory::allocate(&self.host().allocator, bytes)
    }

    /// A buffer that uses `tensor` in place, without a copy.
    pub fn put(&self, tensor: Tensor) -> Buffer {
        Buffer::new(self.clone(), tensor.ty().clone(), Future::ready(Memory::host(tensor)))
    }

    /// A buffer whose row-major bytes `write` provides, at once and on this thread.
    pub fn fill<E: From<Error>>(
        &self,
        ty: TensorType,
        write: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Buffer, E> {
        let mut memory = self.allocate(ty.bytes())?;
        write(memory.bytes_mut())?;
        Ok(Buffer::new(self.clone(), ty, Future::ready(memory)))
    }

    /// Starts to copy a host array to this device, and returns once the layout has been checked.
    pub fn upload(
        &self,
        data: impl AsRef<[u8]> + Send + 'static,
        ty: TensorType,
        layout: &Layout,
    ) -> Result<Buffer, Error> {
        let spacing = layout.spacing(&ty)?;
        let (needed, given) = (spacing.extent, data.as_ref().len());
        if given < needed || (given > needed && !matches!(layout, Layout::Strided { .. })) {
            return Err(Error::Layout(format!("{ty} takes {needed} bytes of data, not {given}")));
        }
        let (device, bytes) = (self.clone(), ty.bytes());
        let contents = self.submit(Role::Upload, move || {
            let mut memory = device.allocate(bytes)?;
            spacing.gather(data.as_ref(), memory.bytes_mut());
            Ok(memory)
        })?;
        Ok(Buffer::new(self.clone(), ty, contents))
    }

    /// Runs `work` on the stream that carries data to the host, after what is queued there.
    /// It may wait for any future that exists already.
    pub fn on_host<T: Send + Sync + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<Future<T>, Error> {
        self.submit(Role::Download, work)
    }

    pub(crate) fn submit<T: Send + Sync + 'static>(
        &self,
        role: Role,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<Future<T>, Error> {
        let (future, promise) = Future::pending();
        self.streams().enqueue(role, move |_| promise.fulfil(work()))?;
        Ok(future)
    }

    /// Blocks until each stream has done what is queued on it.
    pub fn synchronize(&self) -> Result<(), Error> {
        for role in [Role::Upload, Role::Compute, Role::Download] {
            self.submit(role, || Ok(()))?.wait()?;
        }
        Ok(())
    }

    /// This device's name, for someone who expected `other`.
    pub(crate) fn name_beside(&self, other: &Self) -> String {
        let same_client = Arc::ptr_eq(&self.0.host, &other.0.host);
        if same_client { self.to_string() } else { format!("{self} of another client") }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.id())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
