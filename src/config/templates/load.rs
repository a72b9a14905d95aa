//! Reads and compiles every file in the folder of templates.

use std::{fs, path::Path};

use minijinja::{AutoEscape, UndefinedBehavior};

use super::catalogue::{PARTS, SUBJECT, Templates, fallbacks, normal_locale};
use crate::formats::{config_files, diagnostic::Diagnostic};

const KEY: &str = "templates";
/// The most instructions for one file, so that a loop over a notification's data cannot run for long.
const FUEL: u64 = 1_000_000;
/// Two levels are needed. The limit ends a circle of symbolic links.
const MAX_DEPTH: usize = 4;

impl Templates {
    pub(in crate::config) fn load(
        folder: &Path,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let mut templates = Self::default();
        let environment = &mut templates.environment;
        // `{% if name %}` may test a variable that is missing, and anything else is an error.
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|path| {
            if path.ends_with(".html") { AutoEscape::Html } else { AutoEscape::None }
        });
        environment.set_fuel(Some(FUEL));
        templates.add_folder(folder, &[], warnings)?;
        templates.warn_of_gaps(warnings);
        Ok(templates)
    }

    /// `above` has the names of the folders between the top and this one.
    fn add_folder(
        &mut self,
        folder: &Path,
        above: &[&str],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let unreadable = |path: &Path, error| {
            Diagnostic::new(KEY, format!("{} cannot be read: {error}", path.display()))
        };
        config_files::note(folder);
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.map_err(|error| unreadable(folder, error))?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().into_owned();
            let names = [above, &[&name]].concat();
            // Editors and Kubernetes keep files of their own under names that start with a dot.
            if name.starts_with('.') || names.len() > MAX_DEPTH {
                continue;
            }
            if path.is_dir() {
                self.add_folder(&path, &names, warnings)?;
            } else if [".txt", ".html"]
                .iter()
                .any(|extension| name.to_lowercase().ends_with(extension))
            {
                config_files::note(&path);
                let source = fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?;
                self.add_file(&names, source.trim_start_matches('\u{feff}'), warnings)?;
            }
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        names: &[&str],
        source: &str,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let path = names.join("/");
        let mistake = |text: &str| Diagnostic::new(KEY, format!("{path} {text}"));
        let source = if path.ends_with(SUBJECT) { source.trim() } else { source };
        self.environment.add_template_owned(path.clone(), source.replace("\r\n", "\n")).map_err(
            |error| {
                let detail = error.detail().map_or_else(|| error.kind().to_string(), String::from);
                mistake(&format!("has a mistake on line {}: {detail}", error.line().unwrap_or(1)))
            },
        )?;
        if names.iter().any(|name| name.starts_with('_')) {
            return Ok(());
        }
        let part = PARTS.into_iter().find(|part| names.last() == Some(part));
        let (name, locale, part) = match (names, part) {
            ([name, _], Some(part)) => (name, String::new(), part),
            ([name, locale, _], Some(part)) => {
                let why = "is in a folder that is not a locale; name it as de or de-AT";
                (name, normal_locale(locale).ok_or_else(|| mistake(why))?, part)
            }
            _ => {
                warnings.push(mistake(
                    "is not NAME/[LOCALE/]subject.txt, body.txt or body.html; if other files include \
                     it, start its name with `_`",
                ));
                return Ok(());
            }
        };
        match self.by_name.entry((*name).into()).or_default().insert((locale, part), path.clone()) {
            Some(other) => Err(mistake(&format!("is for the same locale as {other}; keep one"))),
            None => Ok(()),
        }
    }

    /// A language that lacks a file gets the default's, so its messages would be in two languages.
    fn warn_of_gaps(&self, warnings: &mut Vec<Diagnostic>) {
        for (name, files) in &self.by_name {
            let mut locales: Vec<_> = files
                .keys()
                .map(|(locale, _)| locale)
                .filter(|locale| !locale.is_empty())
                .collect();
            locales.dedup();
            for (locale, part) in
                locales.into_iter().flat_map(|locale| PARTS.map(|part| (locale, part)))
            {
                if fallbacks(locale).find(|tried| files.contains_key(&((*tried).into(), part)))
                    == Some("")
                {
                    let text = format!(
                        "{name}/{locale} has no {part}, so that part is in the default language"
                    );
                    warnings.push(Diagnostic::new(KEY, text));
                }
            }
        }
    }
}
