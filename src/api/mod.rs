//! The HTTP API.
//!
//! It may use `ops`, `engine`, `intake`, `config`, `ledger`, `providers`, `formats` and `model`.
//!
//! - `server`: runs the engine and the listeners together
//! - `listener`: accepts connections, and limits their number and how long they may be silent
//! - `routes`: the list of every route
//! - `catalogue`: adds a route to the router and to the OpenAPI document in one step
//! - `document`: completes the OpenAPI document
//! - `submit`: the routes that take notifications
//! - `unsubscribe`: the page behind an unsubscribe link
//! - `callbacks`: the route that takes vendors' callbacks
//! - `files`: the routes that take or return a whole file
//! - `monitoring`: the routes for liveness, readiness and metrics
//! - `access`: who is calling
//! - `parameters`: reads an operation's parameters from the path, the query and the body
//! - `body`: reads a body, within limits of size, time and memory
//! - `problem`: error responses
//! - `state`: how a handler gets the gateway

mod access;
pub mod body;
mod callbacks;
mod catalogue;
mod document;
mod files;
mod listener;
mod monitoring;
mod parameters;
mod problem;
mod routes;
mod server;
mod state;
mod submit;
mod unsubscribe;

pub use self::catalogue::export;
pub use self::{
    access::limit_login,
    problem::Problem,
    server::{Listeners, serve},
};
