//! Large messages hold up nothing else.
