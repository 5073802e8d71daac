//! Files as people have them.

use std::fmt::Debug;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, GrayImage, ImageBuffer, ImageEncoder, Luma, RgbaImage};
use npyz::{AutoSerialize, Deserialize};

use crate::folder::{BLUR, Folder, TILED, in_repository};

/// A folder whose pipeline copies an input, such as `u8[x, y]`, to its output.
fn copier(declaration: &str) -> Folder {
    let dims = declaration.split(['[', ']']).nth(1).unwrap().replace(" = 4", "").replace(" = 3", "");
    Folder::with(&format!("input a: {declaration}\noutput b({dims}) like a = a({dims})"))
}

#[track_caller]
fn copy(folder: &Folder, from: &str, to: &str) {
    folder.ok(&format!("run p.lw --interpret --input {from} --output {to}"));
}

/// What an input of this declaration sees of a file.
#[track_caller]
fn seen<T: Deserialize>(declaration: &str, name: &str, write: impl Fn(&Path)) -> (Vec<u64>, Vec<T>) {
    let folder = copier(declaration);
    write(&folder.path(name));
    copy(&folder, name, "seen.npy");
    folder.load("seen.npy")
}

#[test]
fn arrays_of_every_type_round_trip() {
    fn check<T: AutoSerialize + Deserialize + Copy + PartialEq + Debug>(ty: &str, values: [T; 2]) {
        let folder = copier(&format!("{ty}[x, y]"));
        folder.save("a.NPY", &[2, 1], &values);
        copy(&folder, "a.NPY", "b.npy");
        assert_eq!(folder.load::<T>("b.npy"), (vec![2, 1], values.to_vec()));
    }
    macro_rules! extremes {
        ($($ty:ident)*) => { $(check(stringify!($ty), [$ty::MIN, $ty::MAX]);)* };
    }
    extremes!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
    check("bool", [true, false]);
}

/// A version 1 file with the given header fields.
fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

#[test]
fn arrays_may_be_big_endian_in_fortran_order_or_without_axes() {
    let columns = npy(">u2", "True", "(2, 3)", &[1, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]);
    let rows = seen::<u16>("u16[x, y]", "a.npy", |path| fs::write(path, &columns).unwrap());
    assert_eq!(rows, (vec![2, 3], vec![257, 2, 3, 4, 5, 6]));
    let single =
        seen::<i8>("i8[]", "a.npy", |path| fs::write(path, npy("|i1", "False", "()", &[255])).unwrap());
    assert_eq!(single, (vec![], vec![-1]));
}

#[test]
fn arrays_that_cannot_be_inputs_are_refused() {
    let folder = copier("f32[x]");
    for (descr, shape, part) in
        [("<f2", "(1,)", "f16"), ("<c8", "(1,)", "<c8"), ("<f4", "(2000000000,)", "cut short")]
    {
        folder.write("a.npy", npy(descr, "False", shape, &[0; 8]));
        folder.fails("run p.lw --input a.npy --output b.npy", &[part]);
    }
}

#[test]
fn colour_is_planar_and_channels_follow_the_declaration() {
    let rgba = |path: &Path| {
        RgbaImage::from_raw(2, 1, vec![255, 0, 0, 40, 50, 50, 50, 80]).unwrap().save(path).unwrap();
    };
    assert_eq!(
        seen::<u8>("u8[x, y, c]", "a.png", rgba),
        (vec![4, 1, 2], vec![255, 50, 0, 50, 0, 50, 40, 80])
    );
    assert_eq!(seen::<u8>("u8[x, y, c = 3]", "a.PNG", rgba).1, [255, 50, 0, 50, 0, 50]);
    assert_eq!(seen::<u8>("u8[x, y]", "a.png", rgba), (vec![1, 2], vec![54, 50]));

    let gray = |path: &Path| GrayImage::from_raw(1, 1, vec![51]).unwrap().save(path).unwrap();
    assert_eq!(seen::<u8>("u8[x, y, c = 4]", "a.png", gray).1, [51, 51, 51, 255]);
    assert_eq!(seen::<u16>("u16[x, y]", "a.png", gray).1, [51 * 257]);
    assert!((seen::<f32>("f32[x, y]", "a.png", gray).1[0] - 0.2).abs() < 1e-7);
}

#[test]
fn every_16_bit_level_survives() {
    let levels: Vec<u16> = (0..=u16::MAX).collect();
    let picture = ImageBuffer::<Luma<u16>, _>::from_raw(256, 256, levels.clone()).unwrap();
    for (declaration, name) in [("u16[x, y]", "b.png"), ("f32[x, y]", "b.pgm")] {
        let folder = copier(declaration);
        picture.save(folder.path("a.png")).unwrap();
        copy(&folder, "a.png", name);
        assert!(image::open(folder.path(name)).unwrap().as_luma16().unwrap().as_raw() == &levels, "{name}");
    }
}

#[test]
fn palettes_and_progressive_scans_are_decoded() {
    let fixture = |name: &'static str| {
        move |path: &Path| {
            fs::copy(in_repository("tests/cli/fixtures").join(name), path).unwrap();
        }
    };
    assert_eq!(seen::<u8>("u8[x, y, c]", "a.png", fixture("paletted.png")).1, [10, 40, 20, 50, 30, 60]);
    let (shape, values) = seen::<u8>("u8[x, y]", "a.jpeg", fixture("progressive.jpg"));
    assert!(shape == [8, 16] && values.iter().all(|value| value.abs_diff(100) <= 1));
}

#[test]
fn a_photograph_is_turned_upright() {
    let turned = |path: &Path| {
        // One tag, orientation 6: the left of the stored picture is its top.
        let exif = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let picture = GrayImage::from_fn(16, 8, |x, _| Luma([if x < 8 { 0 } else { 255 }]));
        let mut encoder = JpegEncoder::new(fs::File::create(path).unwrap());
        encoder.set_exif_metadata(exif.to_vec()).unwrap();
        encoder.encode_image(&picture).unwrap();
    };
    let (shape, values) = seen::<u8>("u8[x, y]", "a.JPG", turned);
    assert_eq!(shape, [16, 8]);
    assert!(values[..64].iter().all(|&value| value < 8) && values[64..].iter().all(|&value| value > 247));
}

#[test]
fn images_are_written_with_the_channels_that_their_format_has() {
    let folder = Folder::with("output f(x, y, c) = u8(200 - 50 * c)");
    for (channels, name, color) in [
        (1, "f.png", ColorType::L8),
        (2, "f.png", ColorType::La8),
        (2, "f.jpg", ColorType::L8),
        (3, "f.bmp", ColorType::Rgb8),
        (4, "f.PNG", ColorType::Rgba8),
        (4, "f.jpeg", ColorType::Rgb8),
    ] {
        folder.ok(&format!("run p.lw --interpret --size 5x3x{channels} --output {name}"));
        let picture = image::open(folder.path(name)).unwrap();
        assert_eq!((picture.color(), picture.width(), picture.height()), (color, 5, 3));
        assert!(picture.as_bytes()[0].abs_diff(200) <= 2, "{name}");
    }
    folder.fails("run p.lw --size 5x3x5 --output f.png", &["1 to 4 channels"]);
    folder.fails("run p.lw --size 0x3x3 --output f.png", &["0x3"]);
}

#[test]
fn floats_are_clamped_into_images_and_other_integers_are_refused() {
    let folder = Folder::with("output f(x, y) like [3, 1] = 0.75 * f32(x) - 0.25 * f32(1 - x)");
    folder.ok("run p.lw --interpret --output f.png");
    assert_eq!(image::open(folder.path("f.png")).unwrap().into_luma16().into_raw(), [0, 49151, 65535]);
    folder.write("p.lw", "input a: i32[x, y]\noutput b(x, y) like a = a(x, y)");
    folder.fails("run p.lw --input f.png --output b.npy", &["u16", "i32"]);
}

#[test]
fn text_may_have_a_byte_order_mark_and_crlf() {
    let folder = Folder::blur();
    let windows = |text: &str| format!("\u{feff}# größe\n\t{text}").replace('\n', "\r\n");
    folder.write("P.LW", windows(BLUR));
    folder.write("s.txt", windows(TILED));
    let want = folder.ok("emit p.lw --schedule tiled.schedule --as halide-py --algorithm");
    assert_eq!(folder.ok("emit P.LW --schedule s.txt --as halide-py --algorithm"), want);
}

#[test]
fn written_files_have_ordinary_permissions_and_keep_links() {
    let folder = Folder::blur();
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    folder.ok("emit p.lw --as lw -o new.lw");
    assert_eq!(mode("new.lw"), mode("p.lw"));

    folder.write("private.lw", "");
    fs::set_permissions(folder.path("private.lw"), Permissions::from_mode(0o600)).unwrap();
    symlink("private.lw", folder.path("link.lw")).unwrap();
    folder.ok("emit p.lw --as lw -o link.lw");
    assert!(folder.path("link.lw").is_symlink());
    assert_eq!((mode("private.lw"), folder.text("private.lw")), (0o600, folder.text("new.lw")));
    assert_eq!(folder.ok("emit p.lw --as lw -o /dev/stdout"), folder.text("new.lw"));
}
