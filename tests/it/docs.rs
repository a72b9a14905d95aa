//! The links between the pages of the docs lead somewhere, and the index leaves out no page.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::rig::*;

const DOCS_FOLDERS: [&str; 3] = ["docs/guides", "docs/explanations", "docs/reference"];

/// The anchor that GitHub gives each heading.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let mut anchors = Vec::new();
    let mut events = Parser::new(&text);
    while events.any(|event| matches!(event, Event::Start(Tag::Heading { .. }))) {
        let mut heading = String::new();
        while let Some(Event::Text(words) | Event::Code(words)) = events.next() {
            heading += &words.to_lowercase().replace(' ', "-");
        }
        heading.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        anchors.push(heading);
    }
    anchors
}

/// The file and the anchor of each link within the project.
fn links(page: &Path) -> Vec<(PathBuf, String)> {
    let text = fs::read_to_string(page).unwrap();
    let targets = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    let links = targets.filter(|target| !target.contains("://")).map(|target| {
        let (file, anchor) = target.split_once('#').unwrap_or((&target, ""));
        (if file.is_empty() { page.into() } else { page.with_file_name(file) }, anchor.into())
    });
    links.collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let pages = pages_in(&["", "docs", "runbooks"]).into_iter().chain(pages_in(&DOCS_FOLDERS));
    let mut broken = Vec::new();
    for page in pages {
        for (file, anchor) in links(&page) {
            if !file.exists() || !(anchor.is_empty() || anchors(&file).contains(&anchor)) {
                broken.push(format!("{}: {}#{anchor}", page.display(), file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let index = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/README.md");
    let listed: Vec<_> = links(&index).into_iter().map(|(file, _)| file).collect();
    for page in pages_in(&DOCS_FOLDERS) {
        assert!(listed.contains(&page), "docs/README.md does not list {}", page.display());
    }
}
