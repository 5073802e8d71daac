//! Reads FlatBuffer tables by slot number, verifying each value just before it is read.
//!
//! Tables may be shared, so a small file can stand for a huge tree. The verifier counts the bytes
//! that are visited, and gives up at a fixed multiple of the file's length.

use std::cell::RefCell;

use flatbuffers::{
    Follow, ForwardsUOffset, InvalidFlatbuffer, Vector, Verifiable, Verifier, VerifierOptions,
    field_index_to_field_offset,
};

use super::{ImportError, Result};

/// Honest files share their field directories, which are visited again for each field.
const VISITS_PER_BYTE: usize = 64;

/// Calls `read` with the root table of `bytes`.
pub fn with_root<T>(bytes: &[u8], read: impl FnOnce(Table) -> Result<T>) -> Result<T> {
    let options = VerifierOptions {
        max_tables: usize::MAX,
        max_apparent_size: bytes.len().saturating_mul(VISITS_PER_BYTE),
        ..VerifierOptions::default()
    };
    let file = File { bytes, verifier: RefCell::new(Verifier::new(&options, bytes)) };
    read(Table { file: &file, position: follow_offset(&file, 0)? })
}

/// What tables need of their file, without the lifetimes of its verifier.
trait Checked {
    fn bytes(&self) -> &[u8];
    fn verify(&self, check: &mut dyn FnMut(&mut Verifier) -> Verdict) -> Result<()>;
}

type Verdict = std::result::Result<(), InvalidFlatbuffer>;

struct File<'a> {
    bytes: &'a [u8],
    verifier: RefCell<Verifier<'a, 'a>>,
}

impl Checked for File<'_> {
    fn bytes(&self) -> &[u8] {
        self.bytes
    }

    fn verify(&self, check: &mut dyn FnMut(&mut Verifier) -> Verdict) -> Result<()> {
        check(&mut self.verifier.borrow_mut()).map_err(|fault| {
            ImportError::damaged(match fault {
                InvalidFlatbuffer::ApparentSizeTooLarge => "it refers to its own contents too many times",
                InvalidFlatbuffer::Utf8Error { .. } => "a name is not UTF-8",
                _ => "an offset in it leads nowhere",
            })
        })
    }
}

fn read<'a, T: Follow<'a> + Verifiable>(file: &'a dyn Checked, position: usize) -> Result<T::Inner> {
    file.verify(&mut |verifier| T::run_verifier(verifier, position))?;
    // SAFETY: the verifier has just accepted a `T` at this position.
    Ok(unsafe { T::follow(file.bytes(), position) })
}

fn follow_offset(file: &dyn Checked, position: usize) -> Result<usize> {
    Ok(position.saturating_add(read::<u32>(file, position)? as usize))
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a dyn Checked,
    position: usize,
}

/// The type byte and the table of a union.
pub type Union<'a> = (u8, Table<'a>);

impl<'a> Table<'a> {
    fn field(self, slot: u16) -> Result<Option<usize>> {
        let mut position = None;
        self.file.verify(&mut |verifier| {
            let mut table = verifier.visit_table(self.position)?;
            position = table.deref(field_index_to_field_offset(slot))?;
            table.finish();
            Ok(())
        })?;
        Ok(position)
    }

    fn optional<T: Follow<'a> + Verifiable>(self, slot: u16) -> Result<Option<T::Inner>> {
        self.field(slot)?.map(|position| read::<T>(self.file, position)).transpose()
    }

    /// A number, which is zero when absent.
    pub fn number<T: Follow<'a, Inner = T> + Verifiable + Default>(self, slot: u16) -> Result<T> {
        Ok(self.optional::<T>(slot)?.unwrap_or_default())
    }

    pub fn flag(self, slot: u16) -> Result<bool> {
        Ok(self.number::<u8>(slot)? != 0)
    }

    /// The one of `choices` that an enumeration picks.
    pub fn choice<T: Copy>(self, slot: u16, choices: &[T]) -> Result<Option<T>> {
        Ok(choices.get(usize::from(self.number::<u8>(slot)?)).copied())
    }

    pub fn text(self, slot: u16) -> Result<&'a str> {
        Ok(self.optional::<ForwardsUOffset<&str>>(slot)?.unwrap_or_default())
    }

    pub fn texts(self, slot: u16) -> Result<Vec<&'a str>> {
        let texts = self.optional::<ForwardsUOffset<Vector<ForwardsUOffset<&str>>>>(slot)?;
        Ok(texts.iter().flatten().collect())
    }

    pub fn bytes(self, slot: u16) -> Result<&'a [u8]> {
        Ok(self.optional::<ForwardsUOffset<Vector<u8>>>(slot)?.map_or(&[], |vector| vector.bytes()))
    }

    pub fn table(self, slot: u16) -> Result<Table<'a>> {
        self.at(self.field(slot)?.ok_or_else(|| ImportError::damaged("a table is missing"))?)
    }

    pub fn tables(self, slot: u16) -> Result<Vec<Table<'a>>> {
        let Some(field) = self.field(slot)? else { return Ok(Vec::new()) };
        let vector = follow_offset(self.file, field)?;
        let length = read::<Vector<u32>>(self.file, vector)?.len();
        (1..=length).map(|index| self.at(vector + index * size_of::<u32>())).collect()
    }

    /// A union takes `slot` and the next.
    pub fn union(self, slot: u16) -> Result<Option<Union<'a>>> {
        match self.number::<u8>(slot)? {
            0 => Ok(None),
            tag => Ok(Some((tag, self.table(slot + 1)?))),
        }
    }

    pub fn unions(self, slot: u16) -> Result<Vec<Union<'a>>> {
        let (tags, tables) = (self.bytes(slot)?, self.tables(slot + 1)?);
        if tags.len() != tables.len() {
            return Err(ImportError::damaged("a list has more types than values, or fewer"));
        }
        Ok(tags.iter().copied().zip(tables).collect())
    }

    fn at(self, offset: usize) -> Result<Table<'a>> {
        match follow_offset(self.file, offset)? {
            // Every other offset leads forwards, so no walk can go round in circles.
            position if position == offset => Err(ImportError::damaged("an offset in it is zero")),
            position => Ok(Table { position, ..self }),
        }
    }
}
