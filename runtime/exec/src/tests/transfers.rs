//! The caller's layouts.

use runnel_tensor::{ElementType, TensorType};

use crate::{Error, Layout, Runtime};

fn strided(offset: usize, strides: &[isize]) -> Layout {
    Layout::Strided { offset, strides: strides.to_vec() }
}

/// Uploads the bytes `0..length` as an array of `shape`.
fn upload(length: u8, shape: &[usize], layout: &Layout) -> Result<Vec<u8>, Error> {
    let ty = TensorType::new(ElementType::U8, shape);
    let buffer = Runtime::default().devices()[0].upload(Vec::from_iter(0..length), ty, layout)?;
    Ok(buffer.to_tensor()?.bytes().to_vec())
}

#[test]
fn an_upload_follows_the_callers_layout() {
    assert_eq!(upload(6, &[2, 3], &Layout::C).unwrap(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(upload(6, &[2, 3], &Layout::Fortran).unwrap(), [0, 2, 4, 1, 3, 5]);
    assert_eq!(upload(9, &[2, 3], &strided(1, &[4, 1])).unwrap(), [1, 2, 3, 5, 6, 7]);
    assert_eq!(upload(5, &[2, 3], &strided(4, &[0, -2])).unwrap(), [4, 2, 0, 4, 2, 0]);
    assert_eq!(upload(1, &[], &Layout::Fortran).unwrap(), [0]);
    assert!(upload(0, &[3, 0], &strided(0, &[9, 9])).unwrap().is_empty());
}

#[test]
fn a_download_follows_the_callers_layout() {
    let ty = TensorType::new(ElementType::U16, [2, 2]);
    let buffer = Runtime::default().devices()[0].upload([1, 2, 3, 4, 5, 6, 7, 8], ty, &Layout::C);
    let download = |layout| buffer.as_ref().unwrap().download(&layout).unwrap().wait().cloned();
    assert_eq!(download(Layout::Fortran).unwrap(), [1, 2, 5, 6, 3, 4, 7, 8]);
    assert_eq!(download(strided(6, &[-6, 2])).unwrap(), [5, 6, 7, 8, 0, 0, 1, 2, 3, 4]);
}

#[test]
fn a_layout_that_leaves_its_data_is_refused() {
    let layouts = [
        Layout::C,
        strided(0, &[1]),
        strided(0, &[3, 2]),
        strided(1, &[1, -1]),
        strided(usize::MAX, &[isize::MAX, isize::MAX]),
    ];
    for layout in layouts {
        assert!(matches!(upload(7, &[2, 3], &layout), Err(Error::Layout(_))), "{layout:?}");
    }
}
