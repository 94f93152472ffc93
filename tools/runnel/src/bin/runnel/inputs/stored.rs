//! Arrays in `.npy` and `.npz` files. Each is opened twice: for its header, and later for its data.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use runnel::tensor::{ElementType, TensorType, npy};
use zip::{CompressionMethod, ZipArchive};

/// The most that deflate can shrink anything by.
const BEST_RATIO: u64 = 1032;

trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub struct Archive {
    zip: RefCell<ZipArchive<Box<dyn Seekable>>>,
    bytes: u64,
}

/// Where an array is.
pub enum Stored {
    File(PathBuf),
    /// What came through a pipe, which cannot be read twice.
    Piped(Vec<u8>),
    Member(Rc<Archive>, usize),
}

pub enum Contents {
    Array(Stored),
    /// Each array with its key, in the order in which they were saved.
    Archive(Vec<(String, Stored)>),
}

/// Tells the two formats apart by their first bytes. `-` is standard input.
pub fn open(path: &Path) -> io::Result<Contents> {
    let path = if path.as_os_str() == "-" { Path::new("/dev/stdin") } else { path };
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.by_ref().take(8).read_to_end(&mut bytes)?;
    let (metadata, is_archive) = (file.metadata()?, bytes.starts_with(b"PK"));
    if !metadata.is_file() && (is_archive || npy::recognises(&bytes)) {
        file.read_to_end(&mut bytes)?;
    }
    match (is_archive, metadata.is_file()) {
        (false, true) => Ok(Contents::Array(Stored::File(path.into()))),
        (false, false) => Ok(Contents::Array(Stored::Piped(bytes))),
        (true, true) => members(metadata.len(), Box::new(BufReader::new(file))),
        (true, false) => members(bytes.len() as u64, Box::new(Cursor::new(bytes))),
    }
}

fn members(bytes: u64, file: Box<dyn Seekable>) -> io::Result<Contents> {
    let damaged =
        |error| io::Error::other(format!("the .npz file is truncated or damaged: {error}"));
    let zip = RefCell::new(ZipArchive::new(file).map_err(damaged)?);
    let archive = Rc::new(Archive { zip, bytes });
    let mut arrays = Vec::new();
    for (index, name) in archive.zip.borrow().file_names().enumerate() {
        if let Some(key) = name.map_err(damaged)?.strip_suffix(".npy") {
            arrays.push((key.into(), Stored::Member(archive.clone(), index)));
        }
    }
    if arrays.is_empty() {
        return Err(io::Error::other("this archive holds no .npy arrays; save them with np.savez"));
    }
    Ok(Contents::Archive(arrays))
}

impl Stored {
    /// The type of the array, whose file is long enough for it. Raw bytes are `expected`.
    pub fn ty(&self, expected: ElementType) -> Result<TensorType, npy::Error> {
        self.after_header(expected, |header, _| Ok(header.ty().clone()))
    }

    /// Reads the array, which has the type `ty`.
    pub fn read(&self, ty: &TensorType, data: &mut [u8]) -> Result<(), npy::Error> {
        self.after_header(ty.element, |header, mut reader| {
            if header.ty() != ty {
                return Err(io::Error::other("the file has changed since it was opened").into());
            }
            header.read_data(&mut reader, data)?;
            // An archive compares its checksum when a member has been read to its end.
            Ok(io::copy(&mut reader.take(1), &mut io::sink()).map(drop)?)
        })
    }

    fn after_header<T>(
        &self,
        expected: ElementType,
        then: impl FnOnce(npy::Header, &mut dyn Read) -> Result<T, npy::Error>,
    ) -> Result<T, npy::Error> {
        let start = |reader: &mut dyn Read, length: u64| {
            let mut counted = reader.take(length);
            let header = npy::Header::read(&mut counted, Some(expected))?;
            if counted.limit() < header.ty().bytes() as u64 {
                return Err(npy::Error::Truncated);
            }
            then(header, counted.into_inner())
        };
        match self {
            Self::File(path) => {
                let mut file = File::open(path)?;
                let length = file.metadata()?.len();
                start(&mut file, length)
            }
            Self::Piped(bytes) => start(&mut &bytes[..], bytes.len() as u64),
            Self::Member(archive, index) => {
                let mut zip = archive.zip.borrow_mut();
                let mut member = zip.by_index(*index).map_err(io::Error::other)?;
                // The size of a member is only another header's promise.
                let is_plain = member.compression() == CompressionMethod::Stored;
                let packed = member.compressed_size().min(archive.bytes);
                let most = if is_plain { packed } else { packed.saturating_mul(BEST_RATIO) };
                let length = member.size().min(most);
                start(&mut member, length)
            }
        }
    }
}
