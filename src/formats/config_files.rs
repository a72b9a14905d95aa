//! The files that a config is made of, so that a change to any of them can be noticed.
//!
//! `${file:PATH}` is filled in deep inside serde, which passes no context along. So the config's
//! folder and the list of files are kept for the thread that is reading the config.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const SECRET_LIMIT: u64 = 64 << 10;

thread_local! {
    static READING: RefCell<Option<(PathBuf, FileVersions)>> = const { RefCell::new(None) };
}

/// Which version of each file or folder was seen. One that does not exist has `None`.
#[derive(Clone, Default, PartialEq)]
pub struct FileVersions(BTreeMap<PathBuf, Option<Version>>);

#[derive(Clone, PartialEq)]
struct Version {
    /// Kubernetes swaps a symlink to a new file, which may have the same size and time.
    inode: u64,
    size: u64,
    /// In seconds and nanoseconds.
    changed_at: (i64, i64),
}

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let changed_at = (file.ctime(), file.ctime_nsec());
        Some(Self { inode: file.ino(), size: file.size(), changed_at })
    }
}

impl FileVersions {
    /// The same files, as they are now.
    pub fn look_again(&self) -> Self {
        Self(self.0.keys().map(|path| (path.clone(), Version::of(path))).collect())
    }
}

/// Runs `read`, and returns the files that it tried to read. Relative paths in `${file:PATH}` start
/// at `folder`.
pub fn track<T>(folder: &Path, read: impl FnOnce() -> T) -> (T, FileVersions) {
    READING.set(Some((folder.into(), FileVersions::default())));
    let result = read();
    (result, READING.take().unwrap_or_default().1)
}

/// Call this before reading the file, so that a change during the read is noticed too.
pub fn note(path: &Path) {
    READING.with_borrow_mut(|reading| {
        if let Some((_, FileVersions(versions))) = reading {
            versions.entry(path.into()).or_insert_with(|| Version::of(path));
        }
    });
}

/// The value of `${file:PATH}`. The error quotes nothing from the file.
pub fn read_secret(path: &str) -> Result<String, String> {
    let folder = READING.with_borrow(|reading| reading.as_ref().map(|(folder, _)| folder.clone()));
    let path = folder.unwrap_or_default().join(path);
    note(&path);
    let text = File::open(&path)
        .and_then(|file| io::read_to_string(file.take(SECRET_LIMIT + 1)))
        .map_err(|error| format!("the file {} cannot be read: {error}", path.display()))?;
    if text.len() as u64 > SECRET_LIMIT {
        return Err(format!(
            "the file {} is over 64 KiB; name one that holds only the value",
            path.display()
        ));
    }
    let line = text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
    Ok(line.unwrap_or(&text).into())
}
