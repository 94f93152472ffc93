//! The numbers and spans that bytecode is made of.

use super::{Decoded, damaged};

/// A part of the file that is yet to be read.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a> {
    pub(super) rest: &'a [u8],
    /// Where the part ends in the file. Padding depends on it.
    end: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(file: &'a [u8]) -> Self {
        Self { rest: file, end: file.len() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub(super) fn expect_end(&self, what: &str) -> Decoded<()> {
        if self.is_empty() { Ok(()) } else { Err(damaged(format_args!("{what} is too long"))) }
    }

    pub(super) fn take(&mut self, length: u64) -> Decoded<Self> {
        let rest = self.rest.split_off(..length as usize).ok_or_else(cut_short)?;
        Ok(Self { rest, end: self.end - self.rest.len() })
    }

    pub(super) fn byte(&mut self) -> Decoded<u8> {
        self.rest.split_off_first().copied().ok_or_else(cut_short)
    }

    /// The zeros at the low end of the first byte count the bytes that follow.
    pub(super) fn unsigned(&mut self) -> Decoded<u64> {
        let first = self.byte()?;
        if first & 1 == 1 {
            return Ok(u64::from(first >> 1));
        }
        let more = first.trailing_zeros();
        let high =
            self.take(more.into())?.rest.iter().rfold(0, |high, &b| high << 8 | u64::from(b));
        Ok(if first == 0 { high } else { (high << 8 | u64::from(first)) >> (more + 1) })
    }

    /// A number, and a flag in its lowest bit.
    pub(super) fn flagged(&mut self) -> Decoded<(u64, bool)> {
        self.unsigned().map(|both| (both >> 1, both & 1 == 1))
    }

    /// Items are added as they are read, so a false count allocates nothing.
    pub(super) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Decoded<T>,
    ) -> Decoded<Vec<T>> {
        (0..self.unsigned()?).map(|_| item(self)).collect()
    }

    /// A length, and that many bytes.
    pub(super) fn blob(&mut self) -> Decoded<Self> {
        self.unsigned().and_then(|length| self.take(length))
    }

    /// The bytes up to the next zero.
    pub(super) fn terminated(&mut self) -> Decoded<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == 0).ok_or_else(cut_short)?;
        Ok(&self.take(length as u64 + 1)?.rest[..length])
    }

    pub(super) fn align(&mut self, alignment: u64) -> Decoded<()> {
        if !alignment.is_power_of_two() {
            return Err(damaged("an alignment is not a power of two"));
        }
        let position = (self.end - self.rest.len()) as u64;
        self.take(position.wrapping_neg() & (alignment - 1)).map(drop)
    }

    /// The id and the data of a section.
    pub(super) fn section(&mut self) -> Decoded<(u8, Self)> {
        const ALIGNED: u8 = 0x80;
        let (id, length) = (self.byte()?, self.unsigned()?);
        if id & ALIGNED != 0 {
            self.unsigned().and_then(|alignment| self.align(alignment))?;
        }
        Ok((id & !ALIGNED, self.take(length)?))
    }
}

#[cold]
fn cut_short() -> crate::OpError {
    damaged("it ends too early")
}

/// The item of a table that the file refers to.
pub(super) fn lookup<'t, T>(table: &'t [T], index: u64, what: &str) -> Decoded<&'t T> {
    table.get(index as usize).ok_or_else(|| damaged(format_args!("it has no {what} {index}")))
}
