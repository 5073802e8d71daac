//! Keeps a command from writing over a file that it reads, or two results to one file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::destination::{Destination, cannot_write};
use super::identity::{Identity, resolve};

/// What a file holds, in the words of a message.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A newer version of this may take its place,
    Schedule,
    /// and so may one of these.
    Weights,
    Other(String),
}

impl From<&str> for Content {
    fn from(description: &str) -> Content {
        Content::Other(description.into())
    }
}

impl Content {
    fn describe(&self) -> &str {
        match self {
            Content::Schedule => "the schedule",
            Content::Weights => "the weights",
            Content::Other(description) => description,
        }
    }
}

/// The files of one command. It is the only source of a [`Destination`], and is told what is read first.
#[derive(Debug, Default)]
pub struct Ledger {
    read: Vec<Entry>,
    written: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    content: Content,
    path: PathBuf,
    identity: Identity,
}

impl Entry {
    /// None for a device, such as `/dev/null`, which any number may share.
    fn new(content: Content, path: &Path) -> Option<Entry> {
        Some(Entry { content, path: path.into(), identity: Identity::of(&resolve(path).ok()?)? })
    }
}

impl Ledger {
    pub fn reads(&mut self, content: impl Into<Content>, paths: impl IntoIterator<Item: AsRef<Path>>) {
        assert!(self.written.is_empty(), "a destination was given out before all sources were known");
        let content = content.into();
        self.read.extend(paths.into_iter().filter_map(|path| Entry::new(content.clone(), path.as_ref())));
    }

    /// Claims a file that the caller writes in its own way.
    pub fn claim(&mut self, content: impl Into<Content>, path: &Path) -> Result<()> {
        let Some(new) = Entry::new(content.into(), path) else { return Ok(()) };
        let (what, shown) = (new.content.describe(), path.display());
        if let Some(other) = self.written.iter().find(|other| other.identity == new.identity) {
            let other = other.content.describe();
            bail!("{other} and {what} would both go to `{shown}`\n  help: give each its own file");
        }
        let is_updated =
            |old: &Entry| old.content == new.content && !matches!(new.content, Content::Other(_));
        if let Some(old) = self.read.iter().find(|old| old.identity == new.identity && !is_updated(old)) {
            bail!(
                "writing {what} to `{shown}` would overwrite {}, `{}`\n  help: write to another file",
                old.content.describe(),
                old.path.display()
            );
        }
        self.written.push(new);
        Ok(())
    }

    pub fn destination(&mut self, content: impl Into<Content>, path: &Path) -> Result<Destination> {
        self.claim(content, path)?;
        Destination::in_existing_folder(path).with_context(|| cannot_write(path))
    }

    /// For a flag that may be left out.
    pub fn optional(&mut self, content: Content, path: Option<&Path>) -> Result<Option<Destination>> {
        path.map(|path| self.destination(content, path)).transpose()
    }

    /// Files in a folder. If there is none, it is made when they are written.
    pub fn in_folder<const N: usize>(&mut self, folder: &Path, names: [&str; N]) -> Result<[Destination; N]> {
        let destination = |name: &str| {
            let path = folder.join(name);
            self.claim(Content::Other(format!("`{name}`")), &path)?;
            Destination::new(&path).with_context(|| cannot_write(&path))
        };
        let all: Vec<Destination> = names.into_iter().map(destination).collect::<Result<_>>()?;
        Ok(all.try_into().expect("there is one for each name"))
    }
}
