//! Typed views of the bytes that a call is given.

use bytemuck::Pod;

use crate::Error;

/// The alignment of each piece of a workspace.
const LINE: usize = 64;

/// `bytes` as elements. An empty buffer may have any address.
pub(crate) fn view<T: Pod>(bytes: &[u8]) -> Result<&[T], Error> {
    if bytes.is_empty() {
        return Ok(&[]);
    }
    bytemuck::try_cast_slice(bytes).map_err(|_| Error::Buffer)
}

/// `bytes` as elements to write.
pub(crate) fn view_mut<T: Pod>(bytes: &mut [u8]) -> Result<&mut [T], Error> {
    if bytes.is_empty() {
        return Ok(&mut []);
    }
    bytemuck::try_cast_slice_mut(bytes).map_err(|_| Error::Buffer)
}

/// The part of a workspace that has not been handed out.
pub(crate) struct Workspace<'a>(pub(crate) &'a mut [u8]);

impl<'a> Workspace<'a> {
    /// The bytes needed to take pieces with these numbers of elements, at any address.
    pub(crate) fn bytes_for(element_bytes: usize, counts: &[usize]) -> usize {
        let piece = |count: &usize| count.saturating_mul(element_bytes).saturating_add(LINE);
        counts.iter().map(piece).fold(0, usize::saturating_add)
    }

    /// Room for `count` elements, with arbitrary contents.
    pub(crate) fn take<T: Pod>(&mut self, count: usize) -> Result<&'a mut [T], Error> {
        let rest = std::mem::take(&mut self.0);
        let padding = rest.as_ptr().addr().wrapping_neg() % LINE;
        let (piece, rest) = rest
            .get_mut(padding..)
            .and_then(|aligned| aligned.split_at_mut_checked(count.checked_mul(size_of::<T>())?))
            .ok_or(Error::Buffer)?;
        self.0 = rest;
        view_mut(piece)
    }
}
