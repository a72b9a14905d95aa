//! Message templates: Jinja files at `FOLDER/NAME/[LOCALE/]subject.txt`, `body.txt` and `body.html`.
//!
//! - `load`: reads and compiles the folder.
//! - `render`: chooses the files for a locale, and fills them in.
//! - `catalogue`: what both of those work on.

mod catalogue;
mod load;
mod render;

pub use self::{
    catalogue::Templates,
    render::{Rendered, TemplateInput},
};
