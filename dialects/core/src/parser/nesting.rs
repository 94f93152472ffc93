//! Bounds the nesting of a text, and so the recursion of everything that walks its IR.

use crate::limits::MAX_NESTING;

/// The offset of the first bracket, outside strings and comments, that is nested too deep.
pub fn first_too_deep(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut open = Vec::new();
    let mut offset = 0;
    while let Some(&byte) = bytes.get(offset) {
        match byte {
            b'"' => offset = end_of_string(bytes, offset),
            b'/' if bytes.get(offset + 1) == Some(&b'/') => offset += text[offset..].find('\n')?,
            b'(' | b'[' | b'{' | b'<' if open.len() == MAX_NESTING => return Some(offset),
            b'(' | b'[' | b'{' | b'<' => open.push(byte),
            b'>' if open.last() == Some(&b'<') && bytes[offset - 1] != b'-' => drop(open.pop()),
            // A `<` that is still open was a comparison.
            b')' | b']' | b'}' => while open.pop() == Some(b'<') {},
            _ => {}
        }
        offset += 1;
    }
    None
}

fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut offset = start + 1;
    while offset < bytes.len() && bytes[offset] != b'"' && bytes[offset] != b'\n' {
        offset += if bytes[offset] == b'\\' { 2 } else { 1 };
    }
    offset
}
