//! The flatbuffer that `jax.export.Exported.serialize` makes, of which one field is needed.

/// The place of `mlir_module_serialized` among the fields of the table `Exported`.
const MODULE_FIELD: usize = 13;

/// The bytes of that field, if `file` can be read as such a table.
pub(super) fn module(file: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?));
    let table = word(0)? as usize;
    // A table starts with the distance back to a list of 16-bit numbers: the size of that list,
    // the size of the table, and the offset of each field.
    let layout = file.get(table.checked_add_signed(-(word(table)? as i32 as isize))?..)?;
    let (numbers, _) = layout.get(..u16::from_le_bytes(*layout.first_chunk()?).into())?.as_chunks();
    let field = table + usize::from(u16::from_le_bytes(*numbers.get(2 + MODULE_FIELD)?));
    let vector = field + word(field)? as usize;
    let length = word(vector)? as usize;
    file.get(vector + 4..)?.get(..length)
}
