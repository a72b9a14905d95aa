//! The web console. These tests use only the rig.
//!
//! - `access`: who may see the console, and who may act in it.
//! - `pages`: what its lists and charts show.
//! - `answers`: it never says that there is nothing when there is something.
//! - `actions`: an action does what was confirmed, once, and loses nothing that was typed.
//! - `in_browser`: its main workflows, in Chromium.
//! - `helpers`: a signed-in HTTP client, and setup that those tests share.

mod access;
mod actions;
mod answers;
mod helpers;
mod in_browser;
mod pages;
