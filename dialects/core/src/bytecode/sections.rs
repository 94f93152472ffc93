//! The container: its header, and the tables that ops refer to.

use super::cursor::{Cursor, lookup};
use super::{Decoded, MAGIC, damaged};
use crate::ensure;

/// The first version of the format that has each feature.
pub(super) mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const REGION_SECTIONS: u64 = 2;
    pub const USE_ORDERS: u64 = 3;
    pub const OPTIONAL_ARGUMENT_LOCATIONS: u64 = 4;
    pub const PROPERTIES: u64 = 5;
}

const NEWEST_VERSION: u64 = 6;

/// An attribute or a type that has not been decoded.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) dialect: &'a str,
    pub(super) data: Cursor<'a>,
    /// Whether the data is in the dialect's encoding. Otherwise it is text.
    pub(super) is_encoded: bool,
}

/// The data of a `dense_resource`, which is empty if it was left out.
pub(super) struct Resource<'a> {
    pub(super) name: &'a [u8],
    pub(super) data: Cursor<'a>,
}

/// A file, split into its parts. Nothing is copied.
#[derive(Default)]
pub(super) struct Sections<'a> {
    pub(super) length: usize,
    pub(super) version: u64,
    pub(super) producer: &'a [u8],
    pub(super) strings: Vec<&'a [u8]>,
    pub(super) dialects: Vec<&'a str>,
    /// The dialect of each op, and its name there.
    pub(super) ops: Vec<(&'a str, &'a str)>,
    pub(super) attributes: Vec<Entry<'a>>,
    pub(super) types: Vec<Entry<'a>>,
    pub(super) properties: Vec<Cursor<'a>>,
    pub(super) resources: Vec<Resource<'a>>,
    pub(super) code: Cursor<'a>,
}

impl<'a> Sections<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Decoded<Self> {
        ensure!(bytes.starts_with(MAGIC), "this is not MLIR bytecode");
        let mut file = Cursor::new(bytes);
        file.take(MAGIC.len() as u64)?;
        let (version, producer) = (file.unsigned()?, file.terminated()?);
        ensure!(
            version <= NEWEST_VERSION,
            "this is version {version} of MLIR bytecode, and the newest known is {NEWEST_VERSION}"
        );
        let mut parts = [None; 9];
        while !file.is_empty() {
            let (id, data) = file.section()?;
            let place = parts.get_mut(usize::from(id)).filter(|place| place.is_none());
            *place.ok_or_else(|| damaged(format_args!("section {id} is out of place")))? =
                Some(data);
        }
        let [Some(strings), Some(names), Some(entries), Some(sizes), Some(code), .., properties] =
            parts
        else {
            return Err(damaged("a section is missing"));
        };
        let mut sections = Self { length: bytes.len(), version, producer, code, ..Self::default() };
        sections.read_strings(strings)?;
        sections.read_names(names)?;
        sections.read_entries(sizes, entries)?;
        if let [.., Some(data), Some(index), _, _] = parts {
            sections.read_resources(index, data)?;
        }
        if let Some(mut properties) = properties.filter(|it| !it.is_empty()) {
            sections.properties = properties.list(Cursor::blob)?;
        }
        Ok(sections)
    }

    /// The lengths, which count a final zero, come in the opposite order to the strings.
    fn read_strings(&mut self, mut data: Cursor<'a>) -> Decoded<()> {
        for length in data.list(Cursor::unsigned)?.into_iter().rev() {
            let text = data.take(length)?.rest.strip_suffix(&[0]);
            self.strings.push(text.ok_or_else(|| damaged("a string has no end"))?);
        }
        data.expect_end("the table of strings")
    }

    /// A string, and whether a flag was stored with it, as it is from the version `flagged`.
    fn name(&self, data: &mut Cursor<'a>, flagged: u64) -> Decoded<(&'a str, bool)> {
        const LONGEST: usize = 256;
        let (index, flag) =
            if self.version >= flagged { data.flagged()? } else { (data.unsigned()?, false) };
        let name = Some(*lookup(&self.strings, index, "string")?).filter(|it| it.len() <= LONGEST);
        let name = name.and_then(|name| str::from_utf8(name).ok());
        Ok((name.ok_or_else(|| damaged("an op or a dialect has an invalid name"))?, flag))
    }

    fn dialect(&self, data: &mut Cursor<'a>) -> Decoded<&'a str> {
        lookup(&self.dialects, data.unsigned()?, "dialect").copied()
    }

    fn read_names(&mut self, mut data: Cursor<'a>) -> Decoded<()> {
        self.dialects = data.list(|data| {
            let (name, has_version) = self.name(data, since::DIALECT_VERSIONS)?;
            if has_version {
                data.section()?;
            }
            Ok(name)
        })?;
        if self.version >= since::OPTIONAL_ARGUMENT_LOCATIONS {
            let _op_count = data.unsigned()?;
        }
        while !data.is_empty() {
            let dialect = self.dialect(&mut data)?;
            let ops = data.list(|data| Ok((dialect, self.name(data, since::PROPERTIES)?.0)))?;
            self.ops.extend(ops);
        }
        Ok(())
    }

    fn read_entries(&mut self, mut sizes: Cursor<'a>, mut data: Cursor<'a>) -> Decoded<()> {
        let (attributes, types) = (sizes.unsigned()?, sizes.unsigned()?);
        while !sizes.is_empty() {
            let dialect = self.dialect(&mut sizes)?;
            for _ in 0..sizes.unsigned()? {
                let (size, is_encoded) = sizes.flagged()?;
                self.attributes.push(Entry { dialect, data: data.take(size)?, is_encoded });
            }
        }
        if attributes.checked_add(types) != Some(self.attributes.len() as u64) {
            return Err(damaged("it miscounts its attributes and types"));
        }
        self.types = self.attributes.split_off(attributes as usize);
        Ok(())
    }

    /// The groups of other tools come first. Attributes refer only to those of dialects.
    fn read_resources(&mut self, mut index: Cursor<'a>, mut data: Cursor<'a>) -> Decoded<()> {
        let mut external = index.unsigned()?;
        while !index.is_empty() {
            let _owner = index.unsigned()?;
            let group = index.list(|index| {
                let name = *lookup(&self.strings, index.unsigned()?, "string")?;
                let (size, _kind) = (index.unsigned()?, index.byte()?);
                Ok(Resource { name, data: data.take(size)? })
            })?;
            match external.checked_sub(1) {
                Some(fewer) => external = fewer,
                None => self.resources.extend(group),
            }
        }
        Ok(())
    }
}
