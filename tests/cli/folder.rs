//! A temporary folder to run `loopwright` in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use npyz::{AutoSerialize, Deserialize, NpyFile, WriteOptions, WriterBuilder};
use serde_json::Value;
use tempfile::TempDir;

/// Two stages, so that a schedule has something to place.
pub const BLUR: &str = "input photo: u8[x, y] estimate [96, 64]
param bias: u8 = 0
edge = repeat_edge(photo)
rows(x, y) = u16(edge(x - 1, y)) + u16(edge(x, y)) + u16(edge(x + 1, y))
output blur(x, y) like photo = u8((rows(x, y - 1) + rows(x, y) + rows(x, y + 1)) / 9) + bias
";

pub const TILED: &str = "blur.split(y, yo, yi, 8, guard).parallel(yo).vectorize(x, 16, guard)
rows.compute_at(blur, yo).vectorize(x, 16, guard)
";

pub struct Folder(TempDir);

impl Folder {
    /// A folder in which `p.lw` holds `pipeline`.
    pub fn with(pipeline: &str) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("p.lw", pipeline);
        folder
    }

    /// [`BLUR`], with `tiled.schedule` and a 37x11 `in.npy`.
    pub fn blur() -> Folder {
        let folder = Folder::with(BLUR);
        folder.write("tiled.schedule", TILED);
        folder.save("in.npy", &[11, 37], &(0..407_u32).map(|i| (i * i % 251) as u8).collect::<Vec<_>>());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn save<T: AutoSerialize + Copy>(&self, name: &str, shape: &[u64], values: &[T]) {
        let file = fs::File::create(self.path(name)).unwrap();
        let mut writer = WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd().unwrap();
        writer.extend(values.iter().copied()).unwrap();
        writer.finish().unwrap();
    }

    /// The shape and the values of a `.npy` file.
    pub fn load<T: Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let array = NpyFile::new(fs::File::open(self.path(name)).unwrap()).unwrap();
        (array.shape().to_vec(), array.into_vec().unwrap())
    }

    /// `loopwright` with the words of `line` as arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loopwright"));
        // Timing takes turns through a file there, and tests need not wait for each other.
        command.current_dir(&self.0).env("TMPDIR", self.0.path()).args(line.split_whitespace());
        command.env("LOOPWRIGHT_MACHINES", "/dev/null");
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        succeeded(self.command(line).output().unwrap())
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Checks that a command exits with 1 and a message that has each of `parts`.
    #[track_caller]
    pub fn fails(&self, line: &str, parts: &[&str]) {
        self.exits(1, line, parts);
    }

    #[track_caller]
    pub fn exits(&self, code: i32, line: &str, parts: &[&str]) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "`{line}` said: {message}");
        assert!(output.stdout.is_empty() && message.starts_with("error: "), "`{line}` said: {message}");
        for part in parts {
            assert!(message.contains(part), "`{line}` did not say `{part}` in: {message}");
        }
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The path of a file in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}
