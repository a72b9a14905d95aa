//! Each tenant's suppression list.
//!
//! - `list`: lists and exports entries.
//! - `edit`: adds and removes one.
//! - `import`: adds those in a file.

mod edit;
mod import;
mod list;

pub use self::{
    edit::{AddSuppression, RemoveSuppression, SuppressionChange},
    import::{ImportReport, ImportSuppressions},
    list::Suppressions,
};
