//! What the API and the pages tell of the coordinator's errors.

use axum::http::StatusCode;
use master::Error;

pub fn status(error: &Error) -> StatusCode {
    match error {
        Error::Unauthorized(_) => StatusCode::UNAUTHORIZED,
        Error::Forbidden(_) => StatusCode::FORBIDDEN,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Gone(_) => StatusCode::GONE,
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::Conflict(_) => StatusCode::CONFLICT,
        Error::QueueFull(_) | Error::TooOften(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::Unreachable(_) => StatusCode::BAD_GATEWAY,
        Error::DatabaseAway | Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// Our own failures go to the log, since their text may hold paths and addresses.
pub fn sentence(error: &Error) -> String {
    if let Error::Internal(cause) = error {
        tracing::error!("a request failed: {cause:#}");
        return "The coordinator failed to answer. Its log has the cause.".to_owned();
    }
    error.to_string()
}
