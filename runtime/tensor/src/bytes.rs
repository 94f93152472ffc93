//! Sizes as people write them.

use std::fmt;
use std::str::FromStr;

/// A number of bytes, which parses from text such as `256MiB` or `1.5GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

/// Text that is not a size.
#[derive(Debug, thiserror::Error)]
#[error("expected a size such as 4096, 256MiB or 1.5GB")]
#[non_exhaustive]
pub struct ParseBytesError;

impl FromStr for Bytes {
    type Err = ParseBytesError;

    fn from_str(text: &str) -> Result<Self, ParseBytesError> {
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = (&text[..digits], text[digits..].trim_start().to_ascii_lowercase());
        let power = |prefix| ["k", "m", "g", "t"].iter().position(|p| *p == prefix).map(|i| i + 1);
        let scale = match unit.split_at_checked(1) {
            None if unit.is_empty() => Some(1.0),
            Some(("b", "")) => Some(1.0),
            Some((prefix, "" | "ib")) => power(prefix).map(|power| 1024f64.powi(power as i32)),
            Some((prefix, "b")) => power(prefix).map(|power| 1000f64.powi(power as i32)),
            _ => None,
        };
        let bytes = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
        let bytes = bytes.filter(|&bytes| bytes < usize::MAX as f64).ok_or(ParseBytesError)?;
        Ok(Self(bytes.round() as usize))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024) as usize;
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let decimals = usize::from(value.fract() != 0.0);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_and_print() {
        let parse = |text: &str| text.parse::<Bytes>().ok().map(|bytes| bytes.0);
        assert_eq!(parse("256MiB"), Some(256 << 20));
        assert_eq!(parse("1.5 gb"), Some(1_500_000_000));
        assert_eq!((parse("17"), parse("17B"), parse("2k")), (Some(17), Some(17), Some(2048)));
        for bad in ["", "MiB", "-1", "1e3", "3 pints", "1é", "99999999999TiB"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
        let shown = [0, 1023, 256 << 20, 40_000_000_000].map(|bytes| Bytes(bytes).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "256 MiB", "37.3 GiB"]);
    }
}
