//! Connections to vendors, against servers that others wrote.
