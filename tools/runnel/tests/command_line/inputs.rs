//! Arrays as NumPy saves them, and values as people type them.

use std::fs::{self, File};
use std::io::Write;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Folder, Outcome, PRINTED, PRODUCT, RUNNEL};

/// A file of format `version`.
pub fn npy(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let length = (header.len() as u32).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

impl Folder {
    /// Saves files of this folder in an archive, under other keys.
    pub fn archive(&self, name: &str, method: CompressionMethod, members: &[(&str, &str)]) {
        let mut zip = ZipWriter::new(File::create(self.path(name)).unwrap());
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        for (key, file) in members {
            zip.start_file(format!("{key}.npy"), options).unwrap();
            zip.write_all(&fs::read(self.path(file)).unwrap()).unwrap();
        }
        zip.finish().unwrap();
    }

    /// Runs the identity on a `tensor<ty>`, and gives its result on one line, or else its error.
    fn echo(&self, ty: &str, input: &str) -> Result<String, String> {
        let ty = format!("tensor<{ty}>");
        self.write(
            "echo.mlir",
            format!("func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}"),
        );
        let outcome = self.runnel(&format!("run echo.mlir --input {input}"));
        match outcome.status {
            Some(0) => Ok(outcome.stdout.lines().skip(1).collect()),
            Some(1 | 2) => Err(outcome.stderr.lines().next().unwrap().into()),
            _ => panic!("{outcome:?}"),
        }
    }
}

#[test]
fn every_kind_of_array_is_read() {
    let folder = Folder::new();
    let complex = [1.5f32, -2.0].map(f32::to_be_bytes).concat();
    let cases = [
        (npy(1, "<i2", false, "2,", &[1, 0, 255, 255]), "2xi16", "[1, -1]"),
        (npy(2, ">i2", false, "2,", &[1, 0, 255, 254]), "2xi16", "[256, -2]"),
        (npy(3, "|u1", true, "2, 3", &[1, 2, 3, 4, 5, 6]), "2x3xui8", "[[1, 3, 5], [2, 4, 6]]"),
        (npy(1, "<f8", false, "", &0.25f64.to_le_bytes()), "f64", "0.25"),
        (npy(1, "<f4", true, "0, 3", &[]), "0x3xf32", "[]"),
        (npy(1, "|b1", false, "2,", &[1, 0]), "2xi1", "[true, false]"),
        (npy(1, "<f2", false, "1,", &[0, 0x3E]), "1xf16", "[1.5]"),
        (npy(1, "<V2", false, "1,", &[0xC0, 0x3F]), "1xbf16", "[1.5]"),
        (npy(1, "<f1", false, "1,", &[0x3E]), "1xf8E5M2", "[1.5]"),
        (npy(1, "<V1", false, "1,", &[0x3C]), "1xf8E4M3FN", "[1.5]"),
        (npy(1, ">c8", false, "1,", &complex), "1xcomplex<f32>", "[(1.5, -2.0)]"),
    ];
    for (file, ty, printed) in cases {
        folder.write("a.npy", file);
        assert_eq!(folder.echo(ty, "a.npy").as_deref(), Ok(printed));
    }
}

#[test]
fn another_element_type_is_converted_only_on_request_and_only_if_it_fits() {
    let folder = Folder::new();
    let doubles = |x: [f64; 2]| npy(1, "<f8", false, "1, 2", &x.map(f64::to_le_bytes).concat());
    folder.write("a.npy", doubles([0.1, f64::NAN]));
    let expected = "echo.mlir:1:1: error: input 0 (x) of @main is a tensor<?x2xf32>, but a.npy holds \
                    a tensor<1x2xf64>; add --cast-inputs to convert it from float64 to float32";
    assert_eq!(folder.echo("?x2xf32", "a.npy"), Err(expected.into()));
    assert_eq!(folder.echo("?x2xf32", "a.npy --cast-inputs").as_deref(), Ok("[[0.1, NaN]]"));
    for (value, element, name) in
        [(1e300, "f32", "float32"), (0.5, "i32", "int32"), (256.0, "ui8", "uint8")]
    {
        folder.write("a.npy", doubles([1.0, value]));
        let expected = format!("error: a.npy: at [0, 1], {value:?} does not fit in {name}");
        assert_eq!(folder.echo(&format!("1x2x{element}"), "a.npy --cast-inputs"), Err(expected));
    }
    folder.write("a.npy", npy(1, "<V2", false, "", &[0xC0, 0x3F]));
    assert_eq!(folder.echo("f16", "a.npy --cast-inputs").as_deref(), Ok("1.5"));
}

#[test]
fn pickles_are_refused() {
    let folder = Folder::new();
    folder.write("objects.npy", npy(1, "|O", false, "1,", b"\x80\x04N."));
    folder.write("plain.pkl", b"\x80\x04N.");
    folder.archive("objects.npz", CompressionMethod::Stored, &[("x", "objects.npy")]);
    for file in ["objects.npy", "plain.pkl", "objects.npz"] {
        assert!(folder.echo("1xf32", file).unwrap_err().contains("pickled"));
    }
}

#[test]
fn an_archive_goes_by_name_or_else_by_order() {
    let folder = Folder::new();
    let exported = PRODUCT.replace("%v: tensor<3xf32>", r#"%v: tensor<3xf32> loc("params['v']")"#);
    folder.write("p.mlir", exported);
    let cases = [
        (&[("params['v']", "v.npy"), ("x", "x.npy")][..], ""),
        (&[("arr_1", "v.npy"), ("arr_0", "x.npy")], ""),
        (&[("x", "x.npy"), ("arr_0", "v.npy")], ""),
        (&[("v", "v.npy"), ("spare", "v.npy"), ("x", "x.npy")], "are not used: spare"),
        (&[("points", "x.npy"), ("b", "v.npy")], "are taken in this order: points, b"),
    ];
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        for (members, note) in cases {
            folder.archive("a.npz", method, members);
            let Outcome { stdout, stderr, .. } = folder.succeeds("run p.mlir --input a.npz");
            assert_eq!((&*stdout, stderr.is_empty()), (PRINTED, note.is_empty()));
            assert!(stderr.contains(note), "{stderr}");
        }
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    let folder = Folder::new();
    folder.archive("a.npz", CompressionMethod::Stored, &[("x", "v.npy")]);
    let mut file = fs::read(folder.path("a.npz")).unwrap();
    folder.write("short.npz", &file[..file.len() / 2]);
    assert!(folder.echo("3xf32", "short.npz").unwrap_err().contains("truncated or damaged"));
    let number = file.windows(4).position(|bytes| bytes == 1f32.to_le_bytes()).unwrap();
    file[number] ^= 1;
    folder.write("a.npz", file);
    assert!(folder.echo("3xf32", "a.npz").unwrap_err().contains("checksum"));
}

#[test]
fn inputs_may_be_named_or_piped() {
    let folder = Folder::new();
    folder.archive("a.npz", CompressionMethod::Deflated, &[("x", "x.npy")]);
    fs::copy(folder.path("x.npy"), folder.path("v=1.npy")).unwrap();
    for script in [
        "$0 run product.mlir --input v=v.npy --input x.npy",
        "$0 run product.mlir --input 'arg1=[1,1,1]' --input x=a.npz",
        "$0 run product.mlir --input v=1.npy --input v.npy",
        "cat x.npy | $0 run product.mlir --input - --input v.npy",
        "cat a.npz | $0 run product.mlir --input - --input v.npy",
    ] {
        let outcome = Outcome::of(folder.command("sh", "-c").args([script, RUNNEL]));
        assert_eq!(outcome.success().stdout, PRINTED);
    }
    for (inputs, message) in [
        ("x=x.npy --input x=x.npy", "x.npy gives x a second time"),
        ("w=v.npy", "no one argument called 'w'; it takes 2 inputs (x: tensor<2x3xf32>, v: "),
        ("v=v.npy", "but was given 1; add --input for x"),
        ("x.npy --input v.npy --input v.npy", "keep_unused=True"),
    ] {
        let error = folder.fails(&format!("run product.mlir --input {inputs}"), 1);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_end_of_a_name_will_do_only_if_it_is_unique() {
    let folder = Folder::new();
    let named = PRODUCT.replacen("2x3xf32>", r#"2x3xf32> loc("p['a']['w']")"#, 1);
    folder.write("p.mlir", named.replacen("<3xf32>", r#"<3xf32> loc("p['b']['w']")"#, 1));
    let outcome = folder.succeeds("run p.mlir --input b/w=v.npy --input p.a.w=x.npy");
    assert_eq!(outcome.stdout, PRINTED);
    assert!(folder.fails("run p.mlir --input w=v.npy", 1).contains("no one argument called 'w'"));
}

#[test]
fn values_may_be_typed() {
    let folder = Folder::new();
    for (ty, typed, printed) in [
        ("f32", "-2.5e-1", "-0.25"),
        ("f32", "-inf", "-inf"),
        ("f32", "-0", "-0.0"),
        ("bf16", "3", "3.0"),
        ("2xf4E2M1FN", "[-6,2.9]", "[-6.0, 3.0]"),
        ("ui64", "18446744073709551615", "18446744073709551615"),
        ("2xi1", "[True,0]", "[true, false]"),
        ("?x2xi32", "'[[1, 2], [3, 4e0],]'", "[[1, 2], [3, 4]]"),
        ("3xf64", "'[1. .5 nan]'", "[1.0, 0.5, NaN]"),
        ("3xcomplex<f32>", "'[1-2j, (3, 4), 5]'", "[(1.0, -2.0), (3.0, 4.0), (5.0, 0.0)]"),
        ("0x3xf32", "[]", "[]"),
    ] {
        assert_eq!(folder.echo(ty, typed).as_deref(), Ok(printed));
    }
    for (ty, typed, message) in [
        ("i8", "128", "128 does not fit in int8"),
        ("i32", "1.5", "1.5 does not fit in int32"),
        ("i64", "9223372036854775808.0", "does not fit in int64"),
        ("f8E4M3FN", "inf", "does not fit in f8E4M3FN"),
        ("f4E2M1FN", "nan", "does not fit in f4E2M1FN"),
        ("f4E2M1FN", "-100", "does not fit in f4E2M1FN"),
        ("complex<f32>", "'(inf, 1e300)'", "does not fit in complex64"),
        ("f32", "2j", "does not fit in float32"),
        ("2xf32", "1", "1 holds a tensor<f32>"),
        ("2xf32", "[1,x]", "'x' is not a number"),
        ("2xf32", "[1,,2]", "expected a number"),
        ("2xf32", "[1,", "a ']' is missing"),
        ("2x2xf32", "[[1,2],[3]]", "different lengths"),
        ("f32", &"[".repeat(100_000), "more than 64 dimensions"),
    ] {
        let error = folder.echo(ty, typed).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
