//! The one error of all rewrites.

/// Why a module could not be rewritten. The text completes the sentence "... because".
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct RewriteError(String);

pub type Result<T> = std::result::Result<T, RewriteError>;

pub fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(RewriteError(reason.into()))
}
