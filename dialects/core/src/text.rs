//! From the bytes of a file to its text, however an editor or a shell saved it.

use std::borrow::Cow;

use crate::{Diagnostic, Location};

/// The text of the file `name`, with `\n` for every line ending and no byte-order mark.
///
/// It may be UTF-8, or UTF-16 or UTF-32 of either order. Those need no mark if they start with a
/// character of ASCII.
///
/// ```
/// let powershell = b"\xFF\xFEo\0k\0\r\0\n\0";
/// assert_eq!(runnel_core::decode_text("a.mlir", powershell)?, "ok\n");
/// # Ok::<(), runnel_core::Diagnostic>(())
/// ```
pub fn decode_text<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Diagnostic> {
    if let Some(kind) = binary_kind(bytes) {
        return Err(Diagnostic::new(&Location::in_text(name, "", 0), format!("this is {kind}")));
    }
    let decoded = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [(1..), 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, (1..), ..] => utf32(bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [(1..), 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, (1..), ..] => utf16(bytes, u16::from_be_bytes),
        _ => str::from_utf8(bytes)
            .map(Cow::Borrowed)
            .map_err(|error| String::from_utf8_lossy(&bytes[..error.valid_up_to()])),
    };
    decoded.map(normalised).map_err(|before| {
        let before = normalised(before);
        let place = Location::in_text(name, &before, before.len());
        Diagnostic::new(&place, "this is not text in UTF-8 or UTF-16; save the file as UTF-8")
    })
}

/// The text, or else what comes before its first fault.
type Decoded = Result<Cow<'static, str>, Cow<'static, str>>;

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    gather(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    gather(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn gather(characters: impl Iterator<Item = Option<char>>, rest: &[u8]) -> Decoded {
    let mut text = String::new();
    for character in characters {
        let Some(character) = character else { return Err(text.into()) };
        text.push(character);
    }
    if rest.is_empty() { Ok(text.into()) } else { Err(text.into()) }
}

fn normalised(text: Cow<'_, str>) -> Cow<'_, str> {
    const MARK: char = '\u{FEFF}';
    let text = match text {
        Cow::Borrowed(text) => text.trim_start_matches(MARK).into(),
        Cow::Owned(text) if text.starts_with(MARK) => {
            text.trim_start_matches(MARK).to_owned().into()
        }
        unmarked => unmarked,
    };
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// What a file is, if it is one that is easily given in place of a text.
fn binary_kind(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            "a NumPy array, not text; arrays go after --input"
        }
        [b'P', b'K', 3, 4, ..] => "a zip or .npz archive, not text; arrays go after --input",
        [0x1F, 0x8B, ..] => "compressed with gzip; unpack it first",
        // Its first two fields are the names of the module and of its entry.
        [0x0A, length, rest @ ..] if rest.get(usize::from(*length)) == Some(&0x12) => {
            "a serialised HLO module, not StableHLO; in JAX, save jax.jit(f).lower(*args).as_text()"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_and_line_ending_gives_the_same_text() {
        let clean = "// größe 𝑥\nmodule\n";
        for (mark, ending) in [("", "\n"), ("\u{FEFF}", "\n"), ("", "\r"), ("\u{FEFF}", "\r\n")] {
            let text = format!("{mark}{}", clean.replace('\n', ending));
            let files: [Vec<u8>; 5] = [
                text.bytes().collect(),
                text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
                text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
            ];
            for file in files {
                assert_eq!(decode_text("a", &file).unwrap(), clean);
            }
        }
    }

    #[test]
    fn a_fault_is_located_in_the_decoded_text() {
        let files: [&[u8]; 3] =
            [b"\xEF\xBB\xBFa\r\nb\xE9", b"a\0\n\0b\0\0\xD8c\0", b"\0a\0\n\0b\0"];
        for file in files {
            let error = decode_text("a", file).unwrap_err().to_string();
            assert!(error.starts_with("a:2:2: error: this is not text"), "{error}");
        }
    }
}
