//! The state that the router gives to every handler.

use std::sync::Arc;

use axum::extract::State;

use crate::engine::Gateway;

pub type GatewayState = State<Arc<Gateway>>;
