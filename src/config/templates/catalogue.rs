//! The compiled templates, and the files that each has in each locale.

use std::collections::BTreeMap;

use minijinja::Environment;

pub(super) const SUBJECT: &str = "subject.txt";
pub(super) const BODY: &str = "body.txt";
pub(super) const HTML: &str = "body.html";
pub(super) const PARTS: [&str; 3] = [SUBJECT, BODY, HTML];

/// One template's files: the path of each, by its locale and part. The default locale is empty.
pub(super) type Files = BTreeMap<(String, &'static str), String>;

#[derive(Default)]
pub struct Templates {
    /// Has every file in the folder under its path, so that one file can extend or include another.
    pub(super) environment: Environment<'static>,
    pub(super) by_name: BTreeMap<String, Files>,
}

impl Templates {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }
}

/// `de-at` for `de_AT`. `None` unless the text is a language tag.
pub(super) fn normal_locale(text: &str) -> Option<String> {
    let locale = text.trim().to_ascii_lowercase().replace('_', "-");
    let mut subtags = locale.split('-');
    let language = subtags.next()?;
    let is_valid = (2..=3).contains(&language.len())
        && language.bytes().all(|byte| byte.is_ascii_lowercase())
        && subtags.all(|subtag| {
            (1..=8).contains(&subtag.len())
                && subtag.bytes().all(|byte| byte.is_ascii_alphanumeric())
        });
    if is_valid && locale.len() <= 35 { Some(locale) } else { None }
}

/// The locales to try for `de-at`: itself, `de`, and the default.
pub(super) fn fallbacks(locale: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(locale), |locale| {
        if locale.is_empty() {
            None
        } else {
            Some(locale.rsplit_once('-').map_or("", |(shorter, _)| shorter))
        }
    })
}
