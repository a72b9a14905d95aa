//! Config values that only vendors have.

use crate::{
    formats::{
        config_values::{Piece, pieces},
        diagnostic::Remark,
    },
    providers::{Kind, http::Template},
};

/// Refuses the first of these keys that is present.
pub fn not_for<const N: usize>(kind: Kind, keys: [(&str, bool); N]) -> Result<(), Remark> {
    match keys.into_iter().find(|(_, is_present)| *is_present) {
        Some((key, _)) => Err(Remark::new(key, format!("is not for kind = \"{kind}\"; remove it"))),
        None => Ok(()),
    }
}

pub fn template(key: &str, source: &str) -> Result<Template, Remark> {
    let mut template = Template::default();
    for piece in pieces(source).map_err(|text| Remark::new(key, text))? {
        match piece {
            Piece::Source(source) => {
                template.push_source(source).map_err(|text| Remark::new(key, text))?
            }
            Piece::Environment(value) => template.push_environment(value),
        }
    }
    Ok(template)
}
