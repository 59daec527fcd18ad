//! A database file whose changes stay in memory. After a crash redb must write before it can be
//! read, and this lets it, while the file stays as it is.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard};

use redb::{BackendError, StorageBackend};

const PAGE: u64 = 4096;

#[derive(Debug)]
pub(super) struct Overlay(Mutex<Pages>);

#[derive(Debug)]
struct Pages {
    file: File,
    /// How long it seems to be, and how much of that the file has. The rest is zeros.
    len: u64,
    file_len: u64,
    written: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub fn new(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self(Mutex::new(Pages { file, len, file_len: len, written: BTreeMap::new() })))
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().expect("no holder panics")
    }
}

impl Pages {
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let end = offset + out.len() as u64;
        let stored = end.min(self.file_len).saturating_sub(offset) as usize;
        self.file.read_exact_at(&mut out[..stored], offset)?;
        out[stored..].fill(0);
        for (&start, page) in self.written.range(offset - offset % PAGE..end) {
            copy_overlap((start, page), (offset, out));
        }
        Ok(())
    }
}

/// Copies what two stretches of the file have in common. Each comes with its offset.
fn copy_overlap((from, source): (u64, &[u8]), (to, target): (u64, &mut [u8])) {
    let source = &source[to.saturating_sub(from) as usize..];
    let target = &mut target[from.saturating_sub(to) as usize..];
    let len = source.len().min(target.len());
    target[..len].copy_from_slice(&source[..len]);
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.pages().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let pages = self.pages();
        if offset + out.len() as u64 > pages.len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(pages.read(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut pages = self.pages();
        (pages.len, pages.file_len) = (len, len.min(pages.file_len));
        pages.written.split_off(&len);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut pages = self.pages();
        for start in (offset - offset % PAGE..offset + data.len() as u64).step_by(PAGE as usize) {
            let mut page = vec![0; PAGE as usize];
            pages.read(start, &mut page)?;
            copy_overlap((offset, data), (start, &mut page));
            pages.written.insert(start, page);
        }
        Ok(())
    }
}
