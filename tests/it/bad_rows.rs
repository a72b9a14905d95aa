//! A row that cannot be read harms only itself.
