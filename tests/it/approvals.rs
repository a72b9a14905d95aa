//! An approval and its replay are one commit.
