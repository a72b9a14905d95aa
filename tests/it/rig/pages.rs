//! The Markdown pages of the project.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The pages that are directly in these folders of the project. Each folder must have some.
pub fn pages_in(folders: &[&str]) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for folder in folders {
        let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let files = entries.map(|entry| entry.unwrap().path());
        let before = pages.len();
        pages.extend(files.filter(|file| file.extension().is_some_and(|suffix| suffix == "md")));
        assert!(pages.len() > before, "{folder} has no pages");
    }
    pages
}
