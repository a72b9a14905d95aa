//! Errors, as RFC 9457 problem documents.

use axum::{
    Json,
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    engine::LoginLimited,
    intake::Rejection,
    ledger::{ArchiveReason, Backpressure, LedgerError},
    ops::OpError,
};

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    r#type: &'static str,
    pub title: &'static str,
    pub status: u16,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// The seconds to wait before trying again, as in the `Retry-After` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
    /// The health of each source. Only `/readyz` sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Box<serde_json::Value>>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.into(),
            field: None,
            retry_after: None,
            sources: None,
        }
    }

    pub fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn with_sources(self, sources: serde_json::Value) -> Self {
        Self { sources: Some(Box::new(sources)), ..self }
    }

    /// A mistake in one parameter. `why` continues a sentence that starts with `name`.
    pub fn parameter(name: &str, why: impl std::fmt::Display) -> Self {
        Self {
            field: Some(name.into()),
            ..Self::new(StatusCode::BAD_REQUEST, format!("`{name}` {why}"))
        }
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        let status = match rejection.reason {
            ArchiveReason::Unparsable => StatusCode::BAD_REQUEST,
            ArchiveReason::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ArchiveReason::Conflict => StatusCode::CONFLICT,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self { field: rejection.field.clone(), ..Self::new(status, rejection.to_string()) }
    }
}

impl From<Backpressure> for Problem {
    fn from(backpressure: Backpressure) -> Self {
        let seconds =
            backpressure.retry_after().as_millis().div_ceil(1000).try_into().unwrap_or(u64::MAX);
        let detail =
            format!("{backpressure}, so this was not stored; submit it again in {seconds} s");
        Self { retry_after: Some(seconds), ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }
}

impl From<LoginLimited> for Problem {
    fn from(limited: LoginLimited) -> Self {
        Self {
            retry_after: Some(LoginLimited::RETRY_AFTER.as_secs()),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, limited.to_string())
        }
    }
}

impl From<LedgerError> for Problem {
    fn from(error: LedgerError) -> Self {
        if let LedgerError::Refused(_) | LedgerError::Removed = error {
            return Self::new(StatusCode::CONFLICT, error.to_string());
        }
        let detail = match error {
            // Repeating cannot help until someone has repaired the notification.
            LedgerError::UnreadableRow { .. } => error.to_string(),
            _ => format!("{error}; it is safe to repeat this request"),
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

impl From<OpError> for Problem {
    fn from(error: OpError) -> Self {
        let status = match error {
            OpError::Ledger(error) => return error.into(),
            OpError::NotFound(_) => StatusCode::NOT_FOUND,
            OpError::Refused(_) | OpError::NotYet(_) | OpError::Changed(_) => StatusCode::CONFLICT,
            OpError::Invalid(_) => StatusCode::BAD_REQUEST,
            OpError::Forbidden(_) => StatusCode::FORBIDDEN,
            OpError::Internal(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the gateway's temporary file failed: {error}; make room in its TMPDIR"),
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status_code();
        let retry_after = self.retry_after.map(|seconds| (RETRY_AFTER, seconds.into()));
        let mut response =
            (status, [(CONTENT_TYPE, "application/problem+json")], Json(self)).into_response();
        let header = match status {
            StatusCode::UNAUTHORIZED => {
                Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => retry_after,
        };
        response.headers_mut().extend(header);
        response
    }
}
