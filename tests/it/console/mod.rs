//! The web console. These tests use only the rig.
//!
//! - `access`: who may see the console, and who may act in it.
//! - `pages`: what its lists and charts show.
//! - `in_browser`: its main workflows, in Chromium.
//! - `helpers`: a signed-in HTTP client, and setup that those tests share.

mod access;
mod helpers;
mod in_browser;
mod pages;
