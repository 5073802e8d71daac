//! `import` of other files' defs.

use std::fs;

use crate::folder::Folder;

/// Two files import `base.lw` by different paths, and one of them is saved as Windows does.
fn library() -> Folder {
    let folder = Folder::with(
        "import \"lib/scale.lw\"  import \"base.lw\"
         input a: i32[x] estimate [3]
         output b(x) like a = scaled(a(x)) + twice(1)",
    );
    fs::create_dir(folder.path("lib")).unwrap();
    folder.write(
        "lib/scale.lw",
        "\u{feff}import \"../base.lw\"\r\ngain = 10\r\ndef scaled(v) = gain * twice(v)\r\n",
    );
    folder.write("base.lw", "import \"lib/scale.lw\"  def twice(v) = 2 * v");
    folder
}

#[test]
fn each_file_is_imported_once_from_the_folder_of_the_one_that_names_it() {
    let folder = library();
    folder.save("a.npy", &[3], &[1, 2, 3]);
    folder.ok("run p.lw --input a.npy --output b.npy");
    assert_eq!(folder.load::<i32>("b.npy").1, [22, 42, 62]);
    assert!(!folder.ok("emit p.lw --as lw").contains("import"));
}

#[test]
fn an_error_in_an_imported_file_names_its_line() {
    let folder = library();
    folder.write("base.lw", "# Shared.\ndef twice(v) = 2 * w");
    folder.fails("schedule p.lw", &["`w` is not defined", "base.lw:2: def twice(v) = 2 * w", "scale.lw:1"]);
    folder.write("base.lw", "\n\ndef twice(v) = 2 $ v");
    folder.fails("schedule p.lw", &["base.lw:3"]);
    folder.write("base.lw", "input c: u8[x]");
    folder.fails("schedule p.lw", &["only defs, constants and imports", "base.lw:1"]);
    fs::remove_file(folder.path("base.lw")).unwrap();
    folder.fails("schedule p.lw", &["cannot read", "base.lw"]);
}

#[test]
fn an_imported_file_is_not_overwritten() {
    let folder = library();
    for line in ["schedule p.lw -o base.lw", "collect p.lw --log base.lw"] {
        folder.fails(line, &["would overwrite a file that the pipeline imports"]);
    }
}
