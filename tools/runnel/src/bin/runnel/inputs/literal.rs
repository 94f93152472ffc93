//! Values that are typed on the command line, as Python, NumPy or Runnel itself prints them.

use num_complex::Complex64;
use runnel::tensor::{ElementType, MAX_RANK, Scalar, Tensor, TensorType};

use super::cast;

/// Numbers in a shape. Each has the widest type of its kind until the parameter is known.
pub struct Literal {
    shape: Vec<usize>,
    numbers: Vec<Scalar>,
}

impl Literal {
    /// Reads a number, or lists in brackets with commas or spaces between their items.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rest = text.trim();
        let literal = Self::item(&mut rest, 0)?;
        if rest.is_empty() { Ok(literal) } else { Err(format!("'{rest}' is left over")) }
    }

    fn item(rest: &mut &str, depth: usize) -> Result<Self, String> {
        if !eat(rest, '[') {
            return Ok(Self { shape: Vec::new(), numbers: vec![number(rest)?] });
        }
        if depth == MAX_RANK {
            return Err(format!("there are more than {MAX_RANK} dimensions"));
        }
        let (mut count, mut inner, mut numbers) = (0, None, Vec::new());
        while !eat(rest, ']') {
            let item = Self::item(rest, depth + 1)?;
            if *inner.get_or_insert_with(|| item.shape.clone()) != item.shape {
                return Err("the rows have different lengths".into());
            }
            numbers.extend(item.numbers);
            count += 1;
            eat(rest, ',');
        }
        Ok(Self { shape: [vec![count], inner.unwrap_or_default()].concat(), numbers })
    }

    /// The tensor of these numbers. `[]` stands for the `expected` type, if that is empty.
    pub fn to_tensor(
        &self,
        element: ElementType,
        expected: Option<&TensorType>,
    ) -> Result<Tensor, String> {
        let numbers = self.numbers.iter().map(|&number| cast::scalar(number, element));
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        let empty = expected.filter(|ty| self.shape == [0] && ty.element_count() == 0).cloned();
        let ty = empty.unwrap_or_else(|| TensorType::new(element, self.shape.clone()));
        Ok(Tensor::from_fn(ty, |position| numbers[position]))
    }
}

fn eat(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after.trim_start()).is_some()
}

fn number(rest: &mut &str) -> Result<Scalar, String> {
    let end = match rest.strip_prefix('(') {
        Some(_) => rest.find(')').map(|close| close + 1),
        None => rest.find(|c: char| c.is_whitespace() || ",[]".contains(c)),
    };
    let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
    let found = scalar(&word.to_ascii_lowercase()).ok_or_else(|| match (word, after) {
        ("", "") => "a ']' is missing; put the whole value in quotes if it has spaces".into(),
        ("", _) => format!("expected a number at '{after}'"),
        _ => format!("'{word}' is not a number"),
    });
    *rest = after.trim_start();
    found
}

fn scalar(word: &str) -> Option<Scalar> {
    let complex = |value| Scalar::from_complex(ElementType::C128, value);
    let inside = word.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    if let Some((real, imaginary)) = inside.and_then(|pair| pair.split_once(',')) {
        let (real, imaginary) = (real.trim().parse().ok()?, imaginary.trim().parse().ok()?);
        return Some(complex(Complex64::new(real, imaginary)));
    }
    let word = inside.unwrap_or(word);
    if word == "-0" {
        return Some(Scalar::from_f64(ElementType::F64, -0.0));
    }
    let is_imaginary = word.ends_with('j') && word.contains(|c: char| c.is_ascii_digit());
    (word.parse().ok().map(Scalar::from_bool))
        .or_else(|| Some(Scalar::from_int(ElementType::I64, word.parse::<i64>().ok()?.into())))
        .or_else(|| Some(Scalar::from_int(ElementType::U64, word.parse::<u64>().ok()?.into())))
        .or_else(|| Some(Scalar::from_f64(ElementType::F64, word.parse().ok()?)))
        .or_else(|| word.parse().ok().filter(|_| is_imaginary).map(complex))
}
