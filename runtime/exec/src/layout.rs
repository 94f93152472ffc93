//! How the caller's arrays are laid out. On a device, everything is dense and row-major.

use runnel_tensor::TensorType;

use crate::Error;

/// Where each element of a host array lies in its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Dense, with the last index changing fastest.
    #[default]
    C,
    /// Dense, with the first index changing fastest.
    Fortran,
    /// Any regular spacing, as in a NumPy view.
    Strided {
        /// The position in bytes of the element whose indices are all zero.
        offset: usize,
        /// The distance in bytes between neighbours along each dimension. It may be zero or
        /// negative.
        strides: Vec<isize>,
    },
}

/// A layout that has been checked against a type.
pub(crate) struct Spacing {
    offset: isize,
    /// The size and stride of each dimension that is not part of a run.
    outer: Vec<(usize, isize)>,
    /// How many bytes are contiguous in both layouts.
    run: usize,
    /// How many bytes the host array must have.
    pub(crate) extent: usize,
}

impl Layout {
    /// Copies a host array in this layout into `dense`, which has the size of `ty`, in C order.
    #[doc(hidden)]
    pub fn gather(&self, ty: &TensorType, host: &[u8], dense: &mut [u8]) -> Result<(), Error> {
        let spacing = self.spacing(ty)?;
        if host.len() < spacing.extent || dense.len() != ty.bytes() {
            return Err(Error::Layout(format!("the data is not of the size of {ty}")));
        }
        spacing.gather(host, dense);
        Ok(())
    }

    pub(crate) fn spacing(&self, ty: &TensorType) -> Result<Spacing, Error> {
        let too_large = || Error::Layout(format!("its positions overflow for {ty}"));
        if let Self::Strided { strides, .. } = self
            && strides.len() != ty.rank()
        {
            return Err(Error::Layout(format!("{ty} cannot have {} strides", strides.len())));
        }
        if ty.element_count() == 0 {
            return Ok(Spacing { offset: 0, outer: Vec::new(), run: 0, extent: 0 });
        }
        isize::try_from(ty.bytes()).map_err(|_| too_large())?;
        let size = ty.element.bytes();
        let dense = |inner: &[usize]| (size * inner.iter().product::<usize>()) as isize;
        let (offset, strides) = match self {
            Self::C => (0, (0..ty.rank()).map(|d| dense(&ty.shape[d + 1..])).collect()),
            Self::Fortran => (0, (0..ty.rank()).map(|d| dense(&ty.shape[..d])).collect()),
            Self::Strided { offset, strides } => (*offset, strides.clone()),
        };
        let mut outer: Vec<_> = ty.shape.iter().copied().zip(strides).collect();
        outer.retain(|&(count, _)| count > 1);
        let reaches = outer.iter().map(|&(count, stride)| (count - 1) as i128 * stride as i128);
        if offset as i128 + reaches.clone().filter(|&reach| reach < 0).sum::<i128>() < 0 {
            return Err(Error::Layout("it reaches before the start of the data".into()));
        }
        let last = offset as i128 + reaches.filter(|&reach| reach > 0).sum::<i128>();
        let extent = isize::try_from(last + size as i128).map_err(|_| too_large())? as usize;
        let mut run = size;
        while let Some((count, _)) = outer.pop_if(|&mut (_, stride)| stride == run as isize) {
            run *= count;
        }
        Ok(Spacing { offset: offset as isize, outer, run, extent })
    }
}

impl Spacing {
    /// Copies a host array into dense, row-major order.
    pub(crate) fn gather(&self, host: &[u8], dense: &mut [u8]) {
        let mut runs = dense.chunks_exact_mut(self.run.max(1));
        visit(&self.outer, self.offset, &mut |position| {
            if let Some(run) = runs.next() {
                run.copy_from_slice(&host[position..][..self.run]);
            }
        });
    }

    /// Copies dense, row-major data into a host array.
    pub(crate) fn scatter(&self, dense: &[u8], host: &mut [u8]) {
        let mut runs = dense.chunks_exact(self.run.max(1));
        visit(&self.outer, self.offset, &mut |position| {
            if let Some(run) = runs.next() {
                host[position..][..self.run].copy_from_slice(run);
            }
        });
    }
}

/// Calls `found` with the position of each run, in row-major order.
fn visit(dimensions: &[(usize, isize)], position: isize, found: &mut impl FnMut(usize)) {
    match dimensions.split_first() {
        None => found(position as usize),
        Some((&(count, stride), inner)) => {
            (0..count as isize).for_each(|index| visit(inner, position + index * stride, found));
        }
    }
}
