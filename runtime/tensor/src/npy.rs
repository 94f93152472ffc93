//! NumPy's `.npy` format.
//!
//! Versions 1.0 to 3.0 are read, in either order of dimensions and of bytes, and 1.0 is written.
//! Types that NumPy lacks, such as `bf16`, are stored as raw bytes (`V2`), as NumPy itself
//! stores those of `ml_dtypes`.

use std::io::{self, Read, Write};

use crate::{ElementType, MAX_RANK, Tensor, TensorType};

const MAGIC: &[u8] = b"\x93NUMPY";

/// No header of a plain array comes near this size.
const MAX_HEADER_BYTES: u32 = 1 << 20;

/// NumPy's names. Of the types of `ml_dtypes`, only `f1` and `V2` can be told from the others.
const CODES: [(ElementType, &str); 16] = [
    (ElementType::Bool, "b1"),
    (ElementType::I8, "i1"),
    (ElementType::I16, "i2"),
    (ElementType::I32, "i4"),
    (ElementType::I64, "i8"),
    (ElementType::U8, "u1"),
    (ElementType::U16, "u2"),
    (ElementType::U32, "u4"),
    (ElementType::U64, "u8"),
    (ElementType::F8E5M2, "f1"),
    (ElementType::BF16, "V2"),
    (ElementType::F16, "f2"),
    (ElementType::F32, "f4"),
    (ElementType::F64, "f8"),
    (ElementType::C64, "c8"),
    (ElementType::C128, "c16"),
];

fn code_of(element: ElementType) -> Option<&'static str> {
    CODES.iter().find(|(known, _)| *known == element).map(|(_, code)| *code)
}

/// Whether the type is saved as `V1`. NumPy writes `f1`, but cannot read it back.
fn is_raw_byte(element: ElementType) -> bool {
    matches!(code_of(element), None | Some("f1"))
}

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is some other kind of file.
    #[error("this is not a .npy file")]
    NotNpy,
    /// Its format is newer than 3.0.
    #[error("version {0} of the .npy format is not supported")]
    Version(u8),
    /// Its header does not describe a plain array.
    #[error("the .npy header is malformed, or describes a structured array")]
    Header,
    /// It has more than [`MAX_RANK`] dimensions.
    #[error("the array has {0} dimensions, and the limit is {MAX_RANK}")]
    Rank(usize),
    /// It holds Python objects, and to read those is to run code.
    #[error(
        "this holds pickled Python objects, which are never read; save an array of numbers with np.save"
    )]
    Pickled,
    /// Its elements are strings, dates, or raw bytes of no expected type.
    #[error("elements of NumPy type {0:?} cannot be used here")]
    Element(String),
    /// It ends before its data does.
    #[error("the .npy file is truncated")]
    Truncated,
    /// Reading failed.
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

/// Whether `bytes` start as such a file does.
#[doc(hidden)]
pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// What a file says of its data. With it, a large array is read in place and never held twice.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Header {
    ty: TensorType,
    fortran_order: bool,
    big_endian: bool,
}

impl Header {
    /// Reads up to the start of the data. Single raw bytes are taken as elements of type
    /// `expected`, if NumPy lacks that type.
    pub fn read(reader: &mut impl Read, expected: Option<ElementType>) -> Result<Self, Error> {
        let mut start = Vec::new();
        reader.by_ref().take(8).read_to_end(&mut start)?;
        let mut length = [0; 4];
        match start.strip_prefix(MAGIC) {
            Some([1, _]) => reader.read_exact(&mut length[..2])?,
            Some([2 | 3, _]) => reader.read_exact(&mut length)?,
            Some([major, _]) => return Err(Error::Version(*major)),
            // How a pickle of protocol 2 or later starts.
            _ if matches!(start[..], [0x80, 2..=5, ..]) => return Err(Error::Pickled),
            _ => return Err(Error::NotNpy),
        }
        let length = Some(u32::from_le_bytes(length)).filter(|&n| n <= MAX_HEADER_BYTES);
        let mut text = vec![0; length.ok_or(Error::Header)? as usize];
        reader.read_exact(&mut text)?;
        let text =
            String::from_utf8_lossy(&text).replace('"', "'").replace(char::is_whitespace, "");
        let (description, fortran_order, shape) = parse_dictionary(&text).ok_or(Error::Header)?;

        let code = description.trim_start_matches(['<', '>', '|', '=']);
        if code.starts_with('O') {
            return Err(Error::Pickled);
        }
        if shape.len() > MAX_RANK {
            return Err(Error::Rank(shape.len()));
        }
        let known = CODES.iter().find(|(_, known)| *known == code).map(|(element, _)| *element);
        let raw = expected.filter(|&element| code == "V1" && is_raw_byte(element));
        let element = known.or(raw).ok_or_else(|| Error::Element(description.into()))?;
        let big_endian = description.starts_with('>');
        Ok(Self { ty: TensorType::new(element, shape), fortran_order, big_endian })
    }

    /// The type of the array.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Reads the data into `data`, which has the size of the type, as a [`Tensor`] holds it.
    pub fn read_data(&self, reader: &mut impl Read, data: &mut [u8]) -> Result<(), Error> {
        assert_eq!(data.len(), self.ty.bytes(), "the memory must have the size of the array");
        if self.fortran_order && self.ty.rank() > 1 {
            self.read_transposed(reader, data)?;
        } else {
            reader.read_exact(data)?;
        }
        let element = self.ty.element;
        if self.big_endian {
            data.chunks_exact_mut(element.real().bytes()).for_each(<[u8]>::reverse);
        }
        if element == ElementType::Bool {
            data.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if element.bits() < 8 {
            data.iter_mut().for_each(|byte| *byte &= (1 << element.bits()) - 1);
        }
        Ok(())
    }

    fn read_transposed(&self, reader: &mut impl Read, data: &mut [u8]) -> io::Result<()> {
        let mut reader = io::BufReader::new(reader.take(data.len() as u64));
        let (size, strides) = (self.ty.element.bytes(), self.ty.strides());
        let (mut index, mut position) = (vec![0; self.ty.rank()], 0);
        for _ in 0..self.ty.element_count() {
            reader.read_exact(&mut data[position * size..][..size])?;
            for ((i, &count), stride) in index.iter_mut().zip(&self.ty.shape).zip(&strides) {
                (*i, position) = (*i + 1, position + stride);
                if *i < count {
                    break;
                }
                (*i, position) = (0, position - count * stride);
            }
        }
        Ok(())
    }
}

/// The element type, order and shape in a Python dictionary without spaces.
fn parse_dictionary(text: &str) -> Option<(&str, bool, Vec<usize>)> {
    let value = |key: &str| Some(text.split_once(&format!("'{key}':"))?.1);
    let (description, _) = value("descr")?.strip_prefix('\'')?.split_once('\'')?;
    let fortran_order = match value("fortran_order")?.split([',', '}']).next()? {
        "True" => true,
        "False" => false,
        _ => return None,
    };
    let (sizes, _) = value("shape")?.strip_prefix('(')?.split_once(')')?;
    let shape = sizes.split_terminator(',').map(|size| size.trim_end_matches('L').parse().ok());
    Some((description, fortran_order, shape.collect::<Option<_>>()?))
}

/// Reads a whole file, through a second copy of its data. Single raw bytes are taken as elements of
/// type `expected`, if NumPy lacks that type.
pub fn read(mut reader: impl Read, expected: Option<ElementType>) -> Result<Tensor, Error> {
    let header = Header::read(&mut reader, expected)?;
    // A header can claim any size, so memory is taken only as the data arrives.
    let mut data = Vec::new();
    if reader.take(header.ty.bytes() as u64).read_to_end(&mut data)? < header.ty.bytes() {
        return Err(Error::Truncated);
    }
    let tensor = Tensor::try_zeros(header.ty.clone());
    let mut tensor = tensor.ok_or_else(|| Error::Io(io::ErrorKind::OutOfMemory.into()))?;
    header.read_data(&mut &data[..], tensor.bytes_mut())?;
    Ok(tensor)
}

/// Writes a file with `data`, the row-major bytes of a tensor of type `ty`.
pub fn write(mut writer: impl Write, ty: &TensorType, data: &[u8]) -> io::Result<()> {
    if data.len() != ty.bytes() {
        let message = format!("{ty} takes {} bytes, not {}", ty.bytes(), data.len());
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let order = if ty.element.bytes() == 1 { '|' } else { '<' };
    let code = code_of(ty.element).filter(|_| !is_raw_byte(ty.element)).unwrap_or("V1");
    let shape = match &ty.shape[..] {
        [only] => format!("{only},"),
        sizes => sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64 bytes, after the magic, version, length and a newline.
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let length = u16::try_from(width + 1).map_err(|_| io::Error::other("too many dimensions"))?;
    let text = format!("{text:width$}\n");
    writer.write_all(&[MAGIC, &[1, 0], &length.to_le_bytes(), text.as_bytes()].concat())?;
    writer.write_all(data)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scalar;

    fn file(dictionary: &str, data: &[u8]) -> Vec<u8> {
        let length = (dictionary.len() as u32).to_le_bytes();
        [MAGIC, &[2, 0], &length, dictionary.as_bytes(), data].concat()
    }

    fn integers(file: &[u8]) -> Vec<i128> {
        read(file, None).unwrap().elements().map(Scalar::to_int).collect()
    }

    #[test]
    fn every_element_type_and_rank_round_trips() {
        for &element in ElementType::ALL {
            for shape in [&[][..], &[0], &[3], &[2, 1, 3]] {
                let ty = TensorType::new(element, shape);
                let tensor = Tensor::from_fn(ty, |i| Scalar::from_int(element, i as i128));
                let mut bytes = Vec::new();
                write(&mut bytes, tensor.ty(), tensor.bytes()).unwrap();
                assert_eq!((bytes.len() - tensor.bytes().len()) % 64, 0);
                assert_eq!(read(&bytes[..], Some(element)).unwrap(), tensor);
            }
        }
    }

    /// The fixture is `np.save` of `np.arange(6, dtype=np.int16).reshape(2, 3)`.
    #[test]
    fn a_file_from_numpy_is_read_and_written_again_byte_for_byte() {
        let saved = include_bytes!("../tests/fixtures/matrix.npy");
        assert_eq!(integers(saved), [0, 1, 2, 3, 4, 5]);
        let (tensor, mut written) = (read(&saved[..], None).unwrap(), Vec::new());
        write(&mut written, tensor.ty(), tensor.bytes()).unwrap();
        assert_eq!(written, saved);
        assert!(write(io::sink(), tensor.ty(), &[0]).is_err());
    }

    #[test]
    fn fortran_order_big_endian_and_loose_booleans_are_normalised() {
        let data: Vec<u8> = (0..12).collect();
        let fortran = file("{'shape': (2, 3, 2), 'fortran_order': True, 'descr': '|u1'}", &data);
        assert_eq!(integers(&fortran), [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]);
        let big =
            file("{'descr': '>i2', 'fortran_order': False, 'shape': (2,)}", &[1, 2, 255, 254]);
        assert_eq!(integers(&big), [258, -2]);
        let flags = file("{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}", &[0, 2]);
        assert_eq!(read(&flags[..], None).unwrap().bytes(), [0, 1]);
    }

    #[test]
    fn bad_files_are_refused() {
        let fault = |description: &str, shape: &str| {
            let text =
                format!("{{'descr': {description}, 'fortran_order': False, 'shape': {shape}}}");
            read(&file(&text, &[0; 8])[..], Some(ElementType::F32)).unwrap_err()
        };
        assert!(matches!(fault("'<f4'", "(3,)"), Error::Truncated));
        assert!(matches!(fault("'<f4'", "(99999999999, 99999999999)"), Error::Truncated));
        assert!(matches!(fault("'<f4'", "(-1,)"), Error::Header));
        assert!(matches!(fault("[('x', '<f4')]", "(1,)"), Error::Header));
        assert!(matches!(fault("'|O'", "(1,)"), Error::Pickled));
        assert!(matches!(read(&b"\x80\x04\x95"[..], None), Err(Error::Pickled)));
        assert!(matches!(fault("'<f4'", &format!("({})", "1,".repeat(65))), Error::Rank(65)));
        assert!(matches!(fault("'|V4'", "(1,)"), Error::Element(_)));
        assert!(matches!(read(&b"PK"[..], None), Err(Error::NotNpy)));
        assert!(matches!(read(&b"\x93NUMPY\x09\0"[..], None), Err(Error::Version(9))));
    }
}
