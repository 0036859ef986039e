//! The log callback.

use std::ffi::{c_char, c_void};

use spvload_ffi::{invalid, logging};

use crate::error::{c_string, spvload_status, status};

pub const SPVLOAD_LOG_ERROR: i32 = 1;
pub const SPVLOAD_LOG_WARNING: i32 = 2;
pub const SPVLOAD_LOG_INFO: i32 = 3;
pub const SPVLOAD_LOG_DEBUG: i32 = 4;

/// Takes one of `SPVLOAD_LOG_*` and a message that lasts for the call.
pub type spvload_log_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, level: i32, message: *const c_char)>;

/// Sends the process's log records up to `level` to `callback`. With a null callback they go to
/// standard error again, at the level of `SPVLOAD_LOG`. The old callback is not called after this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_set_log_callback(
    callback: spvload_log_callback,
    user_data: *mut c_void,
    level: i32,
) -> spvload_status {
    status(|| {
        let Some(callback) = callback else {
            logging::redirect(None);
            return Ok(());
        };
        let filter = match level {
            SPVLOAD_LOG_ERROR => log::LevelFilter::Error,
            SPVLOAD_LOG_WARNING => log::LevelFilter::Warn,
            SPVLOAD_LOG_INFO => log::LevelFilter::Info,
            SPVLOAD_LOG_DEBUG => log::LevelFilter::Debug,
            _ => return Err(invalid("the level is not one of SPVLOAD_LOG_*")),
        };
        let user_data = user_data as usize;
        // SAFETY: the host vouches for its callback, on any thread.
        let sink = move |level: log::Level, text: &str| unsafe {
            callback(user_data as *mut c_void, level as i32, c_string(text).as_ptr())
        };
        logging::redirect(Some((Box::new(sink), filter)));
        Ok(())
    })
}
